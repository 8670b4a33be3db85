"""The verdicts on saved logs, for a person: worst first, then what was read and what it could not show."""

from collections.abc import Iterator
from functools import cache

from click import style

from kernwatch.cli.reports.phrases import few, incident_line, node_name, short_time
from kernwatch.model.devices import Device
from kernwatch.model.events import Event
from kernwatch.model.jobs import Job
from kernwatch.model.text import clip, counted, printable
from kernwatch.model.times import SECOND
from kernwatch.parsers.conditions import load_conditions
from kernwatch.parsers.logfiles.summary import ReadSummary, UnknownLine
from kernwatch.parsers.templates import is_part_of_a_report
from kernwatch.stream_app.offline import Verdicts, needs_attention

COLOURS = {"fatal": "red", "warning": "yellow"}
INFO_SHOWN = 10
NODES_SHOWN = 12
UNSEEN_SHOWN = 10
EXAMPLE_BYTES = 200
ASSUMED = {
    "zone": "The log names no time zone, so this machine's was assumed; set TZ to choose another.",
    "year": "The log names no year, so the latest that fits was assumed.",
    "date": "A log with no dates was taken to end when its file was last written.",
}


def report(verdicts: Verdicts, summary: ReadSummary, most_unknown: int) -> Iterator[str]:
    lines = counted(summary.lines, "line") + f" of {summary.files:,} files" * (summary.files > 1)
    notes = list(caveats(verdicts, summary))
    if not verdicts.incidents:
        if summary.is_complete:
            known = "known " * bool(summary.unknown or summary.stray or verdicts.undecided)
            yield " ".join([f"No {known}faults in {lines}.", *_passed_over(summary), *notes])
        else:
            yield style(f"Unknown: no fault was found in {lines}, but that is no proof.", bold=True)
            yield from notes
        yield from _unknown_lines(summary, summary.unknown, most_unknown)
        yield from _stray_lines(summary.stray[:most_unknown])
        return
    tickets = [incident for incident in verdicts.incidents if incident.severity != "info"]
    # A fleet incident stands for its members, but a fatal fault still needs its own repair.
    shown = [each for each in tickets if each.incident not in verdicts.covered or each.severity == "fatal"]
    yield style(_headline(shown, summary.is_complete, len(verdicts.waiting)), bold=True)
    for incident in shown:
        uptime = None if incident.node in summary.untimed else verdicts.uptimes.get(incident.incident)
        yield ""
        yield from _incident(incident, uptime)
    minor = [each for each in verdicts.incidents if each.severity == "info"]
    yield from _information([each for each in minor if each.incident not in verdicts.waiting])
    if summary.more_job_lines:
        yield f"  Jobs' own faults fill {counted(summary.more_job_lines, 'further line')}; see --json."
    unknown = [kind for kind in summary.unknown if not is_part_of_a_report(kind.example)]
    yield from _unknown_lines(summary, unknown, most_unknown)
    yield ""
    yield " ".join([f"Read {lines}.", *_passed_over(summary), *_times(verdicts, summary)])
    if any(incident.first_seen for incident in verdicts.incidents):
        yield from (sentence for part, sentence in ASSUMED.items() if part in summary.assumed)
    yield from notes


def _headline(shown: list[Event], is_complete: bool, waiting: int) -> str:
    live = sum(map(needs_attention, shown))
    past = sum(incident.status == "resolved" for incident in shown)
    verdict = f"{counted(live, 'incident')} need{'s' * (live == 1)}" if live else "Nothing needs"
    if not live and not is_complete:
        verdict = "Unknown: not everything could be read. Of the rest, nothing needs"
    elif not live and waiting:
        verdict = f"Unknown: the log ends too soon to judge {counted(waiting, 'fault')}. Nothing else needs"
    return f"{verdict} attention" + f"; {past:,} had resolved by the end of the log" * bool(past) + "."


def _incident(incident: Event, uptime: int | None) -> Iterator[str]:
    colour = COLOURS[incident.severity] if needs_attention(incident) else None
    mark = style(f"{incident.severity.upper():<9}", fg=colour, bold=True)
    yield f"{mark} {style(incident_line(incident), bold=True)}"
    step = f"{incident.action}: " * (incident.action != "none") + incident.next_step
    later = f"Nothing, unless it returns. Then: {incident.next_step}"
    is_gpu = load_conditions()[incident.condition].subsystem == "GPU"
    facts = {
        "Status": f"{incident.status}. {incident.note}" if incident.status != "open" else "",
        "Device": _device(incident.device, incident.driver if is_gpu else None),
        "Jobs": few([_job(job) for job in incident.jobs], 5),
        "Labels": ", ".join(f"{name} {value}" for name, value in incident.labels.items()),
        "Nodes": _nodes(incident),
        "When": _when(incident, uptime),
        "With": ", ".join(f"{'S' * (code >= 10_000)}Xid {code}" for code in incident.related),
        "Why": incident.note if incident.status == "open" else "",
        "Do": {"open": step, "verifying": later, "resolved": ""}[incident.status],
        "Runbook": incident.runbook if incident.status != "resolved" else "",
    }
    rows = [(name, text) for name, text in facts.items() if text]
    rows += [("" if index else "Log", line) for index, line in enumerate(incident.evidence)]
    for name, text in rows:
        yield f"  {_label(name)} {printable(text)}"


@cache
def _label(name: str) -> str:
    return style(f"{name:<7}", dim=True)


def _nodes(incident: Event) -> str:
    """The summary says how many there are."""
    nodes = list(dict.fromkeys(member.node for member in incident.members))
    return ", ".join(nodes[:NODES_SHOWN]) + " and more" * (len(nodes) > NODES_SHOWN)


def _device(device: Device, driver: str | None) -> str:
    parts = {
        "": ", ".join(filter(None, (device.name, device.pci))) or None,
        "interface ": device.interface,
        "adapter ": device.ib_device,
        "port ": device.port,
        "UUID ": device.uuid,
        "serial ": device.serial,
        "driver ": driver,
    }
    return ", ".join(f"{name}{value}" for name, value in parts.items() if value is not None)


def _job(job: Job) -> str:
    name = "/".join(filter(None, (job.namespace, job.name))) or job.id
    return f"{name} ({job.user})" if job.user else name


def _when(incident: Event, uptime: int | None) -> str:
    first, last = short_time(incident.first_seen), short_time(incident.last_seen)
    if first and last and first != last:
        when = f"{first} to {last[11:] if last[:10] == first[:10] else last}"
    else:
        when = first or last or ("" if uptime is None else f"{uptime // SECOND} s after boot")
    unit = load_conditions()[incident.condition].counts
    count = counted(incident.count, unit) if incident.count > 1 and not incident.members else ""
    return f"{when or 'not dated'}, {count}" if count else when


def _information(incidents: list[Event]) -> Iterator[str]:
    if incidents:
        yield ""
        yield "For information, with no ticket needed:"
    for incident in incidents[:INFO_SHOWN]:
        repeats = f", {counted(incident.count, 'time')}" * (incident.count > 1 and not incident.members)
        yield f"  {incident_line(incident)}{repeats}"
    if len(incidents) > INFO_SHOWN:
        yield f"  and {len(incidents) - INFO_SHOWN:,} more, which --json lists."


def _unknown_lines(summary: ReadSummary, unknown: list[UnknownLine], most: int) -> Iterator[str]:
    kinds = sorted(unknown, key=lambda kind: -kind.count)
    if not kinds:
        return
    yield ""
    yield "Lines that look like trouble, but that no rule knows (how many, and an example):"
    width = len(f"{kinds[0].count:,}")
    for kind in kinds[:most]:
        node = f"{kind.node}: " * (summary.nodes > 1)
        yield printable(f"  {kind.count:>{width},}  {node}{clip(kind.example, EXAMPLE_BYTES)}")
    if len(kinds) > most:
        yield f"  and {counted(len(kinds) - most, 'more kind')}; --unknown {len(kinds)} lists them all."


def _stray_lines(lines: list[str]) -> Iterator[str]:
    if lines:
        yield ""
        yield "Lines that look like trouble, but that are too little to judge by:"
        yield from (printable(f"  {clip(line, EXAMPLE_BYTES)}") for line in lines)


def _passed_over(summary: ReadSummary) -> Iterator[str]:
    if summary.passed_over:
        yield f"Passed over {counted(summary.passed_over, 'other file')}."


def _times(verdicts: Verdicts, summary: ReadSummary) -> Iterator[str]:
    if any(incident.first_seen for incident in verdicts.incidents):
        yield "Times are UTC."
    if any(not each.first_seen and each.node in summary.undated for each in verdicts.incidents):
        yield "Where the log has no dates, times count from boot."


def caveats(verdicts: Verdicts, summary: ReadSummary) -> Iterator[str]:
    if summary.untimed:
        yield (
            "Some lines have no time, and were taken as simultaneous. So it could not be judged how long a "
            "link was down, how fast it flapped, how far apart two faults were, or whether one has cleared."
        )
    if any(each.node in summary.restarted and each.severity != "info" for each in verdicts.incidents):
        yield "Stamps that go back were taken for a reboot. Sort excerpts of one boot first."
    if any(each.node in summary.reloaded and each.severity != "info" for each in verdicts.incidents):
        yield "The bug report has no stamps, so each loading of the NVIDIA driver was taken for a reboot."
    if ports := [
        f"{device.interface or device.ib_device or device.pci} on {node_name(node)}"
        for node, device in verdicts.undecided
    ]:
        yield printable(f"Down when the log ends, too soon to judge: {few(ports, 5)}.")
    if faults := [incident_line(each) for each in verdicts.incidents if each.incident in verdicts.waiting]:
        yield f"Not over when the log ends, too soon to judge: {few(faults, 5)}."
    if not summary.has_kernel_lines:
        yield "No line seems to be the kernel's; reading those may need sudo."
    yield from map(printable, summary.unseen[:UNSEEN_SHOWN])
    if len(summary.unseen) > UNSEEN_SHOWN:
        yield f"{counted(len(summary.unseen) - UNSEEN_SHOWN, 'more log')} could not be read."
    if summary.unread_xids:
        lines = counted(summary.unread_xids, "line")
        yield f"Left out {lines} with an Xid, in a form that is not known; `grep 'NVRM: Xid'` shows which."
    if summary.quoted_xids:
        yield f"Left out {counted(summary.quoted_xids, 'line')} with an Xid that another program quoted."
