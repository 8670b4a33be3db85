"""The report's figures. Rates are over the time in which nodes were heard, never over the calendar's."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import median

from msgspec import Struct

from kernwatch.history.database import Database
from kernwatch.history.facts import fact
from kernwatch.history.report import records
from kernwatch.history.report.rates import PER_NODE_DAYS, JobMttf, Rate, chance_of_at_least, job_mttf, rate_of
from kernwatch.history.report.records import CountedFailure, Stretch, Ticket
from kernwatch.history.traits import Traits, traits_of
from kernwatch.model.policy import Policy
from kernwatch.model.times import DAY, MINUTE, SECOND, to_datetime, to_rfc3339

JOB_SIZES = (8, 64, 512, 2048)
ENOUGH_FAILURES = 3  # to single out a node or a group
ENOUGH_NODE_DAYS = 1  # for a rate
LEMONS_SHOWN = 50
DAYS_SHOWN = 400


class CauseCount(Struct, kw_only=True):
    condition: str
    code: int | None
    incidents: int = 0  # opened in the period
    in_fleet: int = 0  # those of them that a fleet incident stands for
    failures: int = 0


class Durations(Struct, frozen=True):
    count: int
    pending: int  # incidents that are still waiting, and so are in neither figure
    median_s: float | None
    p90_s: float | None


class Period(Struct, frozen=True, kw_only=True):
    """`incidents` are those above `info`. In it and in `failures`, a fleet incident counts once."""

    since: str
    until: str
    node_days: float
    incidents: int
    failures: int
    fatal: int
    rate: Rate | None  # null if too little was observed
    causes: list[CauseCount]
    acknowledge: Durations
    repair: Durations
    jobs: int
    jobs_hit: int


class DayCount(Struct, frozen=True):
    day: str  # in UTC
    failures: int
    node_days: float


class Lemon(Struct, frozen=True):
    """A node that failed more often than the rest of the fleet's rate can explain."""

    node: str
    failures: int
    incidents: int
    codes: list[int]
    jobs_hit: int


class GroupRate(Struct, frozen=True):
    name: str | None
    node_days: float
    failures: int
    rate: Rate
    high: bool  # it failed more often than the other nodes, by more than chance


class FleetReport(Struct, frozen=True, kw_only=True):
    since: str
    until: str
    notes: list[str]
    current: Period
    previous: Period | None  # as much of the same length of time before as the history holds
    change: float | None  # in the rate: 0.25 is a quarter more
    days: list[DayCount]
    job_mttf: list[JobMttf]
    lemons: list[Lemon]
    lemons_total: int
    by: dict[str, list[GroupRate]]


class _Records:
    def __init__(self, db: Database, since: int, until: int) -> None:
        self.since, self.until = since, until
        self.stretches = list(records.stretches(db, since, until))
        self.failures = records.failures(db, since, until)
        self.tickets = records.tickets(db, since, until)
        self.jobs = records.job_count(db, since, until)
        self.hit = records.jobs_hit(db, since, until)


def fleet_report(
    db: Database, policy: Policy, since: int, until: int, job_sizes: Sequence[int] = ()
) -> FleetReport:
    # Parts' faults outlive the record of who was heard, and would otherwise count against no time.
    first_heard = db.execute("SELECT min(first) FROM spans").fetchone()[0] or 0
    earliest = max(first_heard, fact(db, "pruned_before", 0))
    start = min(max(since, earliest), until)
    now = _Records(db, start, until)
    before = _Records(db, max(start - (until - start), earliest), start) if start > earliest else None
    current, previous = _period(now), _period(before) if before and before.stretches else None
    old_rate = previous.rate.value if previous and previous.rate else None
    lemons, traits = _lemons(now), traits_of(db, policy)
    notes = []
    if start > since + MINUTE:
        notes.append(f"The history reaches back only to {to_datetime(start):%Y-%m-%d %H:%M} UTC.")
    if not now.stretches:
        notes.append("No node was heard in this period, so it has no rate.")
    elif not current.rate:
        notes.append("Less than one node-day was observed, which is too little for a rate.")
    if now.stretches and db.execute("SELECT 1 FROM nodes WHERE NOT heartbeats AND NOT forgotten").fetchone():
        notes.append("Nodes without heartbeats count as observed from each boot's first line to its last.")
    return FleetReport(
        since=current.since,
        until=current.until,
        notes=notes,
        current=current,
        previous=previous,
        change=current.rate.value / old_rate - 1 if current.rate and old_rate else None,
        days=_days(now),
        job_mttf=[job_mttf(current.rate, nodes) for nodes in job_sizes or JOB_SIZES] if current.rate else [],
        lemons=lemons[:LEMONS_SHOWN],
        lemons_total=len(lemons),
        by={
            trait: _groups(now, trait, traits) if current.rate else []
            for trait in ("rack", "driver", "model")
        },
    )


def _period(held: _Records) -> Period:
    causes: dict[tuple[str, int | None], CauseCount] = {}

    def cause(each: Ticket | CountedFailure) -> CauseCount:
        key = (each.condition, each.code)
        return causes.get(key) or causes.setdefault(key, CauseCount(condition=each.condition, code=each.code))

    for ticket in held.tickets:
        cause(ticket).incidents += 1
        cause(ticket).in_fleet += ticket.in_fleet
    for failure in held.failures:
        cause(failure).failures += failure.times
    own = [ticket for ticket in held.tickets if not ticket.in_fleet]
    node_days = sum(each.last - each.first for each in held.stretches) / DAY
    failures = sum(each.times for each in held.failures)
    return Period(
        since=to_rfc3339(held.since),
        until=to_rfc3339(held.until),
        node_days=node_days,
        incidents=len(own),
        failures=failures,
        fatal=sum(each.times for each in held.failures if each.fatal),
        rate=rate_of(failures, node_days) if node_days >= ENOUGH_NODE_DAYS else None,
        causes=sorted(causes.values(), key=lambda each: (-each.failures, -each.incidents, each.condition)),
        acknowledge=_durations(
            [(each.opened, each.taken) for each in own if each.taken or not each.resolved]
        ),
        repair=_durations([(each.opened, each.repaired) for each in own]),
        jobs=held.jobs,
        jobs_hit=len({job for job, _ in held.hit}),
    )


def _durations(waits: Sequence[tuple[int, int | None]]) -> Durations:
    done = sorted(max(end - start, 0) / SECOND for start, end in waits if end)
    if not done:
        return Durations(0, len(waits), None, None)
    return Durations(len(done), len(waits) - len(done), median(done), done[math.ceil(0.9 * len(done)) - 1])


def _days(held: _Records) -> list[DayCount]:
    failures, observed = Counter[int](), Counter[int]()
    for failure in held.failures:
        failures[failure.at // DAY] += failure.times
    days = range(held.since // DAY, (held.until - 1) // DAY + 1)[-DAYS_SHOWN:] if held.stretches else range(0)
    for _, first, last, _ in held.stretches:
        for day in range(max(first // DAY, days[0]), last // DAY + 1):
            observed[day] += min(last, (day + 1) * DAY) - max(first, day * DAY)
    return [
        DayCount(f"{to_datetime(day * DAY):%Y-%m-%d}", failures[day], observed[day] / DAY) for day in days
    ]


def _lemons(held: _Records) -> list[Lemon]:
    by_node, observed = defaultdict[str, list[CountedFailure]](list), Counter[str]()
    for failure in held.failures:
        if failure.is_nodes_own:
            by_node[failure.node].append(failure)
    for stretch in held.stretches:
        observed[stretch.node] += stretch.last - stretch.first
    all_failures, all_time = sum(each.times for some in by_node.values() for each in some), observed.total()
    jobs, lemons = Counter(node for _, node in held.hit), []
    for node, some in by_node.items():
        count, others_time = sum(each.times for each in some), all_time - observed[node]
        if count < ENOUGH_FAILURES or not others_time:
            continue
        expected = observed[node] * (all_failures - count) / others_time
        # In a large fleet some sound node is bound to be unlucky, so the bar rises with its size.
        if chance_of_at_least(count, expected) < min(0.05, 1 / len(observed)):
            codes = sorted({each.code for each in some if each.code is not None})
            lemons.append(Lemon(node, count, len({each.incident for each in some}), codes, jobs[node]))
    return sorted(lemons, key=lambda lemon: (-lemon.failures, lemon.node))


def _groups(held: _Records, trait: str, traits: Mapping[str, Traits]) -> list[GroupRate]:
    """The surely worst come first. A driver goes by the boot, and the rest by the node as it is now."""

    def name_of(stretch: Stretch) -> str | None:
        return stretch.driver if trait == "driver" else traits.get(stretch.node, {}).get(trait)

    observed, failures = Counter[str | None](), Counter[str | None]()
    by_node = defaultdict[str, list[Stretch]](list)
    for stretch in held.stretches:
        observed[name_of(stretch)] += stretch.last - stretch.first
        by_node[stretch.node].append(stretch)
    for failure in held.failures:
        if failure.is_nodes_own and (own := by_node.get(failure.node)):
            stretch = next((each for each in reversed(own) if each.first <= failure.at), own[0])
            failures[name_of(stretch)] += failure.times
    groups, all_failures, all_time = [], failures.total(), observed.total()
    for name, time in observed.items():
        rate, elsewhere = rate_of(failures[name], time / DAY), (all_time - time) / DAY
        is_high = False
        if elsewhere > 0 and failures[name] >= ENOUGH_FAILURES:
            expected = rate_of(all_failures - failures[name], elsewhere).high * time / DAY / PER_NODE_DAYS
            # Of hundreds of racks some are bound to be unlucky, so the bar rises with their number.
            is_high = chance_of_at_least(failures[name], expected) < 0.05 / len(observed)
        groups.append(GroupRate(name, time / DAY, failures[name], rate, is_high))
    groups.sort(key=lambda each: (each.node_days < ENOUGH_NODE_DAYS, -each.rate.low, each.name or ""))
    return [] if set(observed) <= {None} else groups
