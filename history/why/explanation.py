"""The whole answer: the verdict, the faults behind it, and what could not be seen."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from kernwatch.history.coverage import FleetCoverage
from kernwatch.history.database import Database
from kernwatch.history.facts import fact
from kernwatch.history.jobs import Attempt, JobSummary, attempt_between, summary_of
from kernwatch.history.node_names import likely_names, stored_names
from kernwatch.history.unseen import UnseenPeriod, UnseenSpan, unseen_periods
from kernwatch.history.unusual import RareLine, rare_lines
from kernwatch.history.why.ranking import RankedIncident, causes_of, roles_of
from kernwatch.history.why.strikes import Strike, drops_of, outages_of, strikes_of
from kernwatch.history.why.verdict import JobVerdict, verdict_of
from kernwatch.history.why.window import BEFORE, Window
from kernwatch.model.events import FLEET
from kernwatch.model.times import SECOND, from_rfc3339, roughly, to_datetime, to_rfc3339
from kernwatch.parsers.host_lists import fold

RARE_LINES_SHOWN = 20
UNLOGGED = "A kernel logs no error of the job's own code, no collective's timeout and no silent corruption."


class LinkDrop(Struct, frozen=True):
    """A link that dropped in the window, with no incident of its own. `time` is that of the first drop."""

    node: str
    link: str
    time: str
    drops: int
    culprit: bool = False


class JobExplanation(Struct, frozen=True, kw_only=True):
    """The probable culprit comes first, if there is one; then other suspects, victims and the rest."""

    at: str
    since: str
    until: str
    nodes: int
    faults: list[RankedIncident]
    dropped: list[LinkDrop]
    unseen: list[UnseenPeriod]  # at the time itself
    partly_seen: list[UnseenPeriod]  # seen then, but not through the whole window
    rebooted: list[str]
    verdict: JobVerdict
    job: JobSummary | None = None
    coverage: FleetCoverage | None = None
    spelling: str | None = None  # the host list that was probably meant, if some nodes are not known
    rare_lines: list[RareLine] = []
    rare_lines_total: int = 0


def explain_job(
    db: Database, attempt: Attempt, at: int | None, now: int, unseen_after_us: int, coverage: FleetCoverage
) -> JobExplanation:
    """At the job's end, unless `at` says otherwise."""
    lost = attempt.lost if at is None and attempt.end else None
    window = Window(at or attempt.end or now, attempt.start, attempt.job.id, lost)
    answer = _explain(db, attempt.nodes, window, now, unseen_after_us, coverage)
    if attempt.end is None and at is None:
        notes = ["The job has not ended, so this is what may be holding it up.", *answer.verdict.notes]
        answer = structs.replace(answer, verdict=structs.replace(answer.verdict, notes=notes))
    return structs.replace(answer, job=summary_of(db, attempt))


def explain(
    db: Database,
    hosts: Sequence[str],
    at: int,
    now: int,
    unseen_after_us: int,
    coverage: FleetCoverage | None = None,
    started: int | None = None,
) -> JobExplanation:
    """A node counts as silent once two heartbeats are more than `unseen_after_us` apart."""
    nodes = stored_names(db, hosts)
    seen = attempt_between(db, nodes, started, at, now - unseen_after_us) if started else None
    window = Window(at, started, seen.job.id, seen.lost) if seen else Window(at, started)
    return _explain(db, nodes, window, now, unseen_after_us, coverage)


def _explain(
    db: Database,
    nodes: list[str],
    window: Window,
    now: int,
    unseen_after_us: int,
    coverage: FleetCoverage | None,
) -> JobExplanation:
    at, recent = window.at, window.at - BEFORE
    drops = drops_of(db, nodes, window)
    outages, rebooted = outages_of(db, nodes, window, now - unseen_after_us)
    strikes = strikes_of(db, nodes, window, drops, outages)
    with_incident = {strike.port for strike in strikes}
    lone = {part: port for part, port in drops.items() if part not in with_incident}
    causes = causes_of(strikes, lone, outages, window)
    faults = roles_of(strikes, causes, window)

    gaps = list(unseen_periods(db, nodes, window.since, min(window.until, now), unseen_after_us))
    # Without heartbeats, a line just before the time is the best sign of life there can be.
    just_logged = {
        gap for gap in gaps if gap.reason == "no_heartbeat" and at - (gap.since or 0) <= unseen_after_us
    }
    unseen = [gap for gap in gaps if gap.covers(at) and gap not in just_logged]
    spelling = likely_names(db, [gap.node for gap in unseen if gap.reason == "unknown"])
    missing = _expired(db, window.at) or _unjudged(coverage, window)
    if causes:
        first = faults[0].incident if faults and faults[0].role == "culprit" else None
        fleet = first if first and first.node == FLEET else None
        all_seen = not missing and all(gap.node == causes[0].node for gap in unseen)
        verdict = verdict_of(causes, fleet, window, all_seen)
    else:
        verdict = _no_verdict(db, nodes, unseen, spelling, missing)
    if missing:
        remarks = [missing] if causes else []
    else:
        remarks = list(filter(None, (_expired(db, window.first), None if causes else _pending(coverage, at))))
    notes = [*verdict.notes, *remarks, *_blind_spots(strikes)]
    rare = rare_lines(db, nodes, max(window.first, recent), window.last)
    return JobExplanation(
        at=to_rfc3339(at),
        since=to_rfc3339(window.since),
        until=to_rfc3339(window.until),
        nodes=len(nodes),
        faults=faults,
        dropped=[
            LinkDrop(
                port.node,
                port.link,
                to_rfc3339(port.times[0]),
                port.count,
                bool(causes) and causes[0].what is port,
            )
            for port in lone.values()
        ],
        unseen=[gap.formatted() for gap in unseen],
        partly_seen=[gap.formatted() for gap in gaps if not gap.covers(at) or gap in just_logged]
        + list(_log_gaps(strikes)),
        rebooted=rebooted,
        verdict=structs.replace(verdict, notes=notes),
        coverage=coverage,
        spelling=fold(spelling) or None,
        rare_lines=rare[:RARE_LINES_SHOWN],
        rare_lines_total=len(rare),
    )


def _no_verdict(
    db: Database,
    nodes: Sequence[str],
    unseen: Sequence[UnseenSpan],
    spelling: Sequence[str],
    missing: str | None,
) -> JobVerdict:
    hint = f"; did you mean {fold(spelling)}?" if spelling else "."
    unknown = [gap.node for gap in unseen if gap.reason == "unknown"]
    known = "SELECT 1 FROM nodes WHERE name = ?"
    if len(unknown) == len(nodes) and not any(db.execute(known, (node,)).fetchone() for node in nodes):
        return JobVerdict(summary=f"None of these nodes is known{hint}")
    notes = [f"Some of these nodes are not known{hint}"] if spelling else []
    if missing:
        return JobVerdict(summary=f"kernwatch cannot tell. {missing}", notes=notes)
    if len(unseen) == len(nodes) and any(gap.reason != "no_heartbeat" for gap in unseen):
        return JobVerdict(summary="kernwatch could not see any of these nodes then.", notes=notes)
    if len(unseen) == len(nodes):
        return JobVerdict(
            summary="No incident explains it, but nothing shows that these nodes were heard then."
        )
    return JobVerdict(
        summary="No incident on the nodes that kernwatch saw explains it.", notes=[*notes, UNLOGGED]
    )


def _unjudged(coverage: FleetCoverage | None, window: Window) -> str | None:
    """Why faults of that time may be missing. A saved log's end shows as its node being unseen."""
    if coverage is None or coverage.saved:
        return None
    through = coverage.judged_through
    return None if through and from_rfc3339(through) >= window.last else coverage.problem


def _pending(coverage: FleetCoverage | None, at: int) -> str | None:
    """Even workers that keep up are some seconds behind, which matters to a job's epilog."""
    if coverage is None or coverage.saved or not coverage.judged_through:
        return None
    behind_s = (at - from_rfc3339(coverage.judged_through)) / SECOND
    return (
        f"The last {roughly(behind_s)} may not be judged yet; ask again shortly." if behind_s >= 1 else None
    )


def _expired(db: Database, time: int) -> str | None:
    """A long boot is still on record after its faults and drops have been dropped."""
    if time >= (oldest := fact(db, "pruned_before", 0)):
        return None
    cutoff = f"{to_datetime(oldest):%Y-%m-%d %H:%M} UTC"
    return f"Most faults before {cutoff} are no longer kept; see `history.keep_days`."


def _log_gaps(strikes: Sequence[Strike]) -> Iterator[UnseenPeriod]:
    for event in (strike.latest for strike in strikes if strike.latest.condition == "node.log_gap"):
        yield UnseenPeriod(event.node, "log_gap", event.first_seen, event.last_seen)


def _blind_spots(strikes: Sequence[Strike]) -> list[str]:
    """Such as a probe that failed, or a shipper with no log to read."""
    nodes: dict[str, list[str]] = {}
    for strike in strikes:
        if strike.row.blind and strike.was_open and strike.row.ends_job == "never":
            nodes.setdefault(strike.then.summary, []).append(strike.then.node)
    return [f"Not all could be seen on {fold(names)}: {summary}." for summary, names in nodes.items()]
