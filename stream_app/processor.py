"""One batch against one node's stored state: the part that `process` and `watch` share."""

from msgspec import Struct, json
from prometheus_client import Counter

from kernwatch.model.batches import Header
from kernwatch.model.events import Event, NodeStatus
from kernwatch.model.policy import Policy
from kernwatch.model.samples import Sample
from kernwatch.model.signals import Signal
from kernwatch.parsers.batches import Parsed
from kernwatch.runtime import metrics

# The engine imports this only at the first sample. If that failed, as during an upgrade, a sound batch
# would become a dead letter. So import it at start.
from kernwatch.stream_app.engine.samples import observe  # noqa: F401
from kernwatch.stream_app.engine.state import STATE, NodeState
from kernwatch.stream_app.engine.step import idle_until, status_of, step_in_place

_FROM_THE_NODE = (Signal, Sample)
_encode_into = json.Encoder().encode_into


class BatchResult(Struct, frozen=True):
    state: bytes | None  # None for a node that is forgotten, or was never heard from
    changed: bool
    events: list[Event]
    status: NodeStatus | None  # set when it has changed and the node still exists
    is_routine: bool = False  # nothing changed that is tracked outside the state: see `_outline`


class _Idle(Struct, frozen=True):
    """With this state, a like header and no items, nothing happens before `due`."""

    state: bytes  # the very object that the caller stores, so it takes no more memory
    header: Header
    due: int
    heard: int

    def holds_for(self, stored: bytes, header: Header) -> bool:
        last = self.header
        alike = header.boot == last.boot and header.labels == last.labels and header.goodbye == last.goodbye
        is_news = header.urgent or (header.follows or 0) > self.heard
        return alike and not is_news and (header.through or 0) < self.due and stored == self.state


class Processor:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._idle: dict[str, _Idle] = {}  # most batches are heartbeats, and need no state decoded
        self._buffer = bytearray()

    def process(self, stored: bytes | None, parsed: Parsed) -> BatchResult:
        header = parsed.header
        if (
            stored
            and not parsed.items
            and (idle := self._idle.get(header.node))
            and idle.holds_for(stored, header)
        ):
            _count(parsed, [])
            return BatchResult(stored, False, [], None, is_routine=True)
        self._idle.pop(header.node, None)
        state = NodeState(node=header.node) if stored is None else STATE.decode(stored)
        before, outline = status_of(state), _outline(state)
        events = step_in_place(state, header, parsed.items, self._policy)
        _count(parsed, events)
        if state.forgotten or state.boot is None:
            return BatchResult(None, stored is not None, events, None)
        # msgspec's own `encode` would leave up to half as much again allocated behind each state.
        _encode_into(state, self._buffer)
        encoded, status = bytes(self._buffer), status_of(state)
        if stored and encoded == stored:
            encoded = stored  # or `_Idle` would keep a second copy
        if header.boot == state.boot and all(isinstance(item, _FROM_THE_NODE) for item in parsed.items):
            self._idle[header.node] = _Idle(
                encoded, header, idle_until(state), state.heard.mono if state.heard else 0
            )
        if status != before:
            return BatchResult(encoded, encoded != stored, events, status)
        return BatchResult(encoded, encoded != stored, events, None, outline == _outline(state))


def _outline(state: NodeState) -> tuple[object, ...]:
    """What a worker's census and its tracker of silence read, beside the status."""
    return state.driver, state.kernel, state.silent_since, state.probes.no_log


def _count(parsed: Parsed, events: list[Event]) -> None:
    if parsed.lines:
        metrics.LINES.inc(parsed.lines)
    if parsed.unknown:
        metrics.UNKNOWN_LINES.inc(parsed.unknown)
    if parsed.items:
        _count_each(metrics.SIGNALS, [item.kind for item in parsed.items if isinstance(item, Signal)])
    if events:
        _count_each(metrics.EVENTS, [event.severity for event in events])


def _count_each(counter: Counter, labels: list[str]) -> None:
    for label in set(labels):
        counter.labels(label).inc(labels.count(label))
