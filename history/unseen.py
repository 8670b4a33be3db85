"""When nodes were not heard."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from kernwatch.history.database import Database
from kernwatch.history.incidents import IN_LIST, as_json
from kernwatch.model.times import to_rfc3339

# `expired`: what it logged then is no longer kept.
# `no_heartbeat`: its lines come from a foreign topic or a saved log, so silence says nothing either way.
UnseenReason = Literal["unknown", "not_yet_heard", "silent", "log_gap", "no_heartbeat", "expired"]


class UnseenPeriod(Struct, frozen=True):
    """A node that was not heard for part of the window. An end that is not known is null."""

    node: str
    reason: UnseenReason
    since: str | None = None
    until: str | None = None


class UnseenSpan(Struct, frozen=True):
    """An `UnseenPeriod` with its times in microseconds."""

    node: str
    reason: UnseenReason
    since: int | None
    until: int | None

    def covers(self, at: int) -> bool:
        return (self.since is None or self.since < at) and (self.until is None or at < self.until)

    def formatted(self) -> UnseenPeriod:
        since, until = (None if end is None else to_rfc3339(end) for end in (self.since, self.until))
        return UnseenPeriod(self.node, self.reason, since, until)


def unseen_periods(
    db: Database, nodes: Sequence[str], since: int, until: int, unseen_after_us: int
) -> Iterator[UnseenSpan]:
    """The gaps that touch the period. Two boots that overlap count as one stretch."""
    listed, spans = as_json(nodes), defaultdict(list)
    query = f"SELECT node, first, last FROM spans WHERE node {IN_LIST} ORDER BY first"
    for node, first, last in db.execute(query, (listed,)):
        spans[node].append((first, last))
    query = f"SELECT name FROM nodes WHERE name {IN_LIST} AND NOT heartbeats"
    without_heartbeats = {name for (name,) in db.execute(query, (listed,))}
    for node in nodes:
        heard: int | None = None
        quiet: UnseenReason = "no_heartbeat" if node in without_heartbeats else "silent"
        for first, last in spans[node]:
            if first > since and (heard is None or (heard < until and first - heard > unseen_after_us)):
                yield UnseenSpan(node, "not_yet_heard" if heard is None else quiet, heard, first)
            heard = max(last, heard or 0)
        if heard is None:
            yield UnseenSpan(node, "unknown", None, None)
        elif until - heard > unseen_after_us:
            yield UnseenSpan(node, quiet, heard, None)
