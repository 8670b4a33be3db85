"""Foreign lines in, batches out, a round at a time. No I/O and no clock.

A line is held for one more round, so that earlier lines in other partitions can catch up with it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from kernwatch.model import limits
from kernwatch.model.batches import VERSION, Header, Line, encode_batch, encode_row
from kernwatch.model.settings.root import Settings
from kernwatch.model.times import SECOND, micros
from kernwatch.parsers.foreign.records import Arrival
from kernwatch.stream_app.engine.state import NodeState
from kernwatch.stream_app.foreign.timeline import Timeline

LABELS = {"shipper": "foreign"}
LONGEST_STEP = 5 * SECOND  # so that an outage of Kafka is no proof that a link stayed down
BATCH_BYTES = limits.RECORD_BYTES // 2

KeyedRecord = tuple[str, bytes]  # the node, and its record


class Relay:
    def __init__(self, settings: Settings) -> None:
        self.held = 0
        self._late = micros(settings.foreign.late_s)
        rules, links = settings.rules, settings.rules.links
        waits = (rules.quiet_s, rules.verify_s, links.resolve_after_s, links.down_after_s, links.boot_grace_s)
        self._longest_wait = micros(max(waits))
        self._timelines: defaultdict[str, Timeline] = defaultdict(Timeline)
        self._natively_shipped: set[str] = set()  # nodes that run kernwatch's own shipper
        self._due: dict[str, int] = {}  # each node's next deadline
        self._fresh: defaultdict[str, list[Arrival]] = defaultdict(list)
        self._ready: dict[str, list[Arrival]] = {}

    def restore(self, node: str, state: NodeState | None) -> None:
        """Follow the state that the engine stored, which is all that survives a restart."""
        self._natively_shipped.discard(node)
        self._due.pop(node, None)
        if state is None or state.presence != "left":
            self._timelines.pop(node, None)
            if state is not None:
                self._natively_shipped.add(node)
            return
        dues = [each.due for each in state.incidents if each.due] + [p.due for p in state.ports if p.due]
        if dues and state.labels.items() >= LABELS.items():
            self._due[node] = min(dues)
        if node not in self._timelines or self._timelines[node].restored:
            # The node's clock had got at least this far when those deadlines were set.
            self._timelines[node] = Timeline.restore(state, max(dues, default=0) - self._longest_wait)

    def hold(self, arrivals: Iterable[Arrival]) -> None:
        for arrival in arrivals:
            self._fresh[arrival.node].append(arrival)
            self.held += 1

    def end_round(self, quiet_for: int) -> list[KeyedRecord]:
        """`quiet_for` is how long the topics are known to have held nothing more. Zero in a backlog."""
        batches: list[KeyedRecord] = []
        for node, ready in self._ready.items():
            latest = max(arrival.wall for arrival in ready)
            fresh = self._fresh.pop(node, [])
            self._fresh[node] = [arrival for arrival in fresh if arrival.wall > latest]
            if node not in self._natively_shipped:
                batches += self._batches(node, ready + [each for each in fresh if each.wall <= latest])
        busy = self._ready.keys() | self._fresh.keys()
        self._ready, self._fresh = (
            {node: held for node, held in self._fresh.items() if held},
            defaultdict(list),
        )
        self.held = 0
        return batches + list(self._heartbeats(min(quiet_for, LONGEST_STEP), busy))

    def _batches(self, node: str, arrivals: list[Arrival]) -> Iterator[KeyedRecord]:
        timeline = self._timelines[node]
        arrivals.sort(key=lambda arrival: (arrival.wall, arrival.line.stamp or 0))
        dated = [(timeline.to_line(arrival), timeline.boot, timeline.booted) for arrival in arrivals]
        for (boot, booted), run in groupby(dated, key=lambda each: each[1:]):
            for rows in _packed(line for line, _, _ in run if line):
                yield node, _header(node, boot, booted, 0) + rows

    def _heartbeats(self, step: int, busy: set[str]) -> Iterator[KeyedRecord]:
        """Only for a deadline that has passed: a quiet fleet costs nothing."""
        for node, timeline in self._timelines.items():
            if step and node not in busy:
                timeline.quiet += step
                through = timeline.mono + timeline.quiet - self._late
                if node in self._due and through >= self._due[node]:
                    del self._due[node]
                    yield node, _header(node, timeline.boot, timeline.booted, through)


def _header(node: str, boot: str | None, booted: int, through: int) -> bytes:
    """Every header sets `goodbye`: no heartbeat will follow, and the node must not be reported silent."""
    return encode_batch(
        Header(
            v=VERSION,
            node=node,
            boot=boot,
            through=through,
            wall=booted + through,
            labels=LABELS,
            goodbye=True,
        )
    )


def _packed(lines: Iterable[Line]) -> Iterator[bytes]:
    """At least one, since even a batch with no lines tells of its boot."""
    rows = bytearray()
    for line in lines:
        if len(rows) > BATCH_BYTES:
            yield bytes(rows)
            rows.clear()
        rows += encode_row(line) + b"\n"
    yield bytes(rows)
