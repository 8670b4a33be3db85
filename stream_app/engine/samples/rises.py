"""Which error counters are rising too fast.

Counters stick at their maximum and outlive the faults that moved them, so only a rise means anything.
A window opens at a counter's first rise. Once the rise in it reaches the limit, the counter is in
excess until a whole window passes in which that does not happen.
"""

from collections.abc import Collection, Mapping

from msgspec import structs

from kernwatch.model.settings.section import Section
from kernwatch.model.times import micros
from kernwatch.stream_app.engine.context import NodeContext
from kernwatch.stream_app.engine.probe_memory import Counters, Tally


def follow(
    node: NodeContext,
    old: Counters | None,
    counts: Mapping[str, int],
    limits: Section,
    judge: bool = True,
    unread: Collection[str] = (),
) -> Counters:
    """Take a reading. The first, and any that is not to be judged, only sets the baseline."""
    window = micros(node.rules.probes.errors_within_s)
    new, known = Counters(read_at=node.now), old.tallies if old else {}
    for name, limit in structs.asdict(limits).items():
        if not (count := counts.get(name, 0)) and name not in known:
            continue
        tally = known.get(name) or Tally()
        if name in unread:
            count = tally.count
        if old and judge and limit and count > tally.count:  # a fall is a reset
            # After the shipper was away for long, only a window's share of the rise is recent.
            rise = (count - tally.count) * window // max(node.now - old.read_at, window)
            _add(tally, rise, limit, node.now, window)
        tally.count = count
        if count or tally.excess_until > node.now:
            new.tallies[name] = tally
    return new


def in_excess(node: NodeContext, counters: Counters | None) -> dict[str, int]:
    """Each such counter's rise."""
    tallies = counters.tallies.items() if counters else ()
    return {name: tally.excess for name, tally in tallies if tally.excess_until > node.now}


def _add(tally: Tally, rise: int, limit: int, now: int, window: int) -> None:
    if not tally.rise or now - tally.since > window:
        tally.rise, tally.since = 0, now
    tally.rise = min(tally.rise + rise, 2**63 - 1)
    if tally.rise >= limit:
        tally.excess, tally.excess_until = tally.rise, now + window
