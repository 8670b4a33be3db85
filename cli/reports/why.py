"""`why` as text for a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import tzinfo

from kernwatch.cli.reports.phrases import node_name
from kernwatch.cli.reports.tables import local_time
from kernwatch.history.unseen import UnseenPeriod
from kernwatch.history.why.explanation import JobExplanation, LinkDrop
from kernwatch.history.why.ranking import RankedIncident
from kernwatch.history.why.verdict import JobVerdict
from kernwatch.model.events import Event
from kernwatch.model.text import counted
from kernwatch.model.times import roughly
from kernwatch.parsers.conditions import load_conditions
from kernwatch.parsers.host_lists import fold

OTHER_SUSPECTS, STANDING, LATE = "Other suspects", "Standing faults, there from before", "Began after the end"
HEADINGS = {"victim": "Victims", "other": "Also in the window"}
WHOSE = {
    "node": "The fault was the node's",
    "job": "The fault was the job's own",
    "shared": "The fault was in something that the nodes share",
}


def explanation_lines(answer: JobExplanation, zone: tzinfo) -> Iterator[str]:
    """The lines hold log text, so pass each through `printable`."""
    yield from (_heading(answer, zone), "")
    yield from _answer(answer, zone)
    for heading in (OTHER_SUSPECTS, STANDING, LATE, *HEADINGS.values()):
        faults = [fault for fault in answer.faults if _heading_of(fault) == heading]
        yield from _section(
            heading, ((node_name(each.incident.node), _remark(each, zone)) for each in faults)
        )
    drops = ((drop.node, _dropped(drop, zone)) for drop in answer.dropped)
    yield from _section("Links that dropped, with no incident", drops)
    yield from _section("Rebooted", ((node, "in the window") for node in answer.rebooted))
    for heading, periods in (("Could not see", answer.unseen), ("Saw only in part", answer.partly_seen)):
        yield from _section(heading, ((period.node, _why_unseen(period, zone)) for period in periods))
    if answer.rare_lines and answer.verdict.confidence in (None, "low"):
        yield from ("", "Rare lines just before, which no rule reads")
        for line in answer.rare_lines:
            yield f"  {fold(line.nodes)}, at {local_time(line.time, zone)}: {line.template}"
            yield from [f"    as in | {line.example}"] * (line.example != line.template)
        if more := answer.rare_lines_total - len(answer.rare_lines):
            yield f"  And {more:,} more."


def _heading(answer: JobExplanation, zone: tzinfo) -> str:
    nodes, summary = counted(answer.nodes, "node"), answer.job
    if summary is None:
        return f"{nodes}, from {local_time(answer.since, zone)} to {local_time(answer.until, zone)}"
    job = summary.job
    name = (
        f"Pod {job.namespace}/{job.name}"
        if job.namespace
        else f"Job {job.id}" + f" of {job.user}" * bool(job.user)
    )
    end = f"to {local_time(summary.end, zone)}" if summary.end else "and still running"
    attempts = f" (one of {summary.attempts} attempts; --at chooses another)" * (summary.attempts > 1)
    return f"{name}, on {summary.nodes} ({nodes}), from {local_time(summary.start, zone)} {end}{attempts}"


def _answer(answer: JobExplanation, zone: tzinfo) -> Iterator[str]:
    verdict = answer.verdict
    if verdict.blame == "unknown":
        yield from (verdict.summary, *verdict.notes)
        return
    yield "Possible culprit" if verdict.confidence == "low" else "Probable culprit"
    yield f"  {verdict.summary}"
    yield from (f"  {text}" for text in (_judgement(verdict, answer), *verdict.notes))
    if answer.faults and answer.faults[0].role == "culprit":
        yield from _details(answer.faults[0], zone)


def _judgement(verdict: JobVerdict, answer: JobExplanation) -> str:
    text = f"{WHOSE[verdict.blame]}{', in its hardware' * (verdict.hardware and verdict.blame == 'node')}."
    text += f" Confidence: {verdict.confidence}."
    if verdict.hung_s is None:
        return text
    is_running = answer.job is not None and answer.job.end is None
    job = "The job" if verdict.confidence == "high" else "If so, the job"
    return f"{text} {job} {'has hung for' if is_running else 'then hung for'} {roughly(verdict.hung_s)}."


def _details(fault: RankedIncident, zone: tzinfo) -> Iterator[str]:
    event, latest = fault.then or fault.incident, fault.incident
    device = event.device
    names = (
        device.pci,
        device.serial and f"serial {device.serial}",
        device.ib_device,
        device.interface,
        device.name,
    )
    struck = f", struck at {local_time(fault.time, zone)}" * (fault.time not in (None, event.first_seen))
    yield f"  {event.severity}, since {local_time(event.first_seen, zone)}{struck}, now {latest.status}"
    if latest.summary != event.summary:
        yield f"  Later: {latest.summary}"
    yield f"  Incident: {event.incident}"
    if any(names):
        yield f"  Device: {', '.join(filter(None, names))}"
    if latest.next_step and latest.status == "open":
        yield f"  Next: {latest.next_step}"
    yield from (f"    | {line}" for line in event.evidence)


def _heading_of(fault: RankedIncident) -> str | None:
    if fault.role == "suspect":
        return STANDING if fault.standing else LATE if fault.late else OTHER_SUSPECTS
    return HEADINGS.get(fault.role)


def _section(heading: str, remarks: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Nodes with the same remark share a line."""
    nodes = defaultdict(set)
    for node, remark in remarks:
        nodes[remark].add(node)
    if nodes:
        yield from ("", heading)
        yield from (f"  {fold(names)}: {remark}" for remark, names in nodes.items())


def _remark(fault: RankedIncident, zone: tzinfo) -> str:
    event: Event = fault.then or fault.incident
    if fault.role == "suspect":
        drill = " [drill]" * event.synthetic
        return f"{event.summary}{drill} ({event.severity}, since {local_time(event.first_seen, zone)})"
    is_xid = event.code and load_conditions()[event.condition].subsystem == "GPU"
    return f"Xid {event.code}" if is_xid else event.condition


def _dropped(drop: LinkDrop, zone: tzinfo) -> str:
    return f"{drop.link} at {local_time(drop.time, zone)}" + f", {drop.drops} drops in all" * (drop.drops > 1)


def _why_unseen(period: UnseenPeriod, zone: tzinfo) -> str:
    since, until = (local_time(end, zone, "%Y-%m-%d %H:%M") for end in (period.since, period.until))
    return {
        "unknown": "never heard from",
        "not_yet_heard": f"first heard at {until}",
        "silent": f"silent from {since} to {until}" if period.until else f"not heard since {since}",
        "log_gap": f"log lines were lost at {since}",
        "no_heartbeat": f"sends no heartbeats; its last line before was at {since}",
    }[period.reason]
