"""One incident whole, for a person."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from kernwatch.cli.reports.orders import mute_line
from kernwatch.cli.reports.phrases import incident_line, short_time
from kernwatch.model.events import Event, Order
from kernwatch.model.text import counted
from kernwatch.operations.incident_record import IncidentRecord, SinkRecord
from kernwatch.parsers.host_lists import fold
from kernwatch.sinks.wording import details

NO_TIME = " " * len("2026-03-02 04:10:07")


def report(record: IncidentRecord) -> Iterator[str]:
    event = record.incident
    yield incident_line(event)
    yield from (f"  {name:<14}{text}" for name, text in _facts(record).items() if text)
    evidence = zip_longest(event.evidence, event.evidence_times[: len(event.evidence)])
    yield from _section("Evidence", (f"{_when(time)}  {line}" for line, time in evidence))
    yield from _section("Changes", map(_change, [None, *record.changes], record.changes))
    yield from _section(
        "Operators",
        [
            *map(_order, record.orders),
            *map(mute_line, record.mutes),
        ],
    )
    yield from _section(
        "On this node at about that time",
        (
            f"{_when(each.first_seen)}  {each.incident[:8]}  {each.status}: {each.summary}"
            for each in record.nearby
        ),
    )
    yield from _section("Sinks", (line for name, sink in record.sinks.items() for line in _sink(name, sink)))
    yield from _section(
        "Members",
        (
            f"{(each.incident or '')[:8]:<8}  {each.node}"
            for each in sorted(record.members, key=lambda each: each.node)
        ),
    )
    yield ""
    yield "Times are UTC."


def _facts(record: IncidentRecord) -> dict[str, str | None]:
    event = record.incident
    facts = details(event)
    nodes = {each.node for each in record.members}
    return {
        "Incident": event.incident,
        "Status": f"{event.status}, {event.severity}{', acknowledged' * event.acknowledged}",
        "Condition": event.condition,
        "Action": event.action,
        "Next step": None if event.status == "resolved" else facts["next_step"],
        "Note": event.note,
        "Part": facts.get("device"),
        "Cascade": _cascade(record),
        "Nodes": f"{fold(nodes)} ({counted(len(nodes), 'node')})" if nodes else None,
        "Count": str(max(event.count, len(record.members))),
        "Seen": " to ".join(dict.fromkeys(map(short_time, (event.first_seen, event.last_seen)))),
        "Labels": ", ".join(f"{name}={value}" for name, value in event.labels.items()),
        "Jobs": facts.get("jobs"),
        "Driver": event.driver,
        "Kernel": event.kernel,
        "NVLink domain": event.nvlink_domain,
        "Runbook": event.runbook,
        "Maintenance": record.maintenance_until and f"until {short_time(record.maintenance_until)}",
    }


def _cascade(record: IncidentRecord) -> str:
    """The probable cause, then what else the incident took in or was first taken for."""

    def name(event: Event) -> str:
        return event.condition if event.code is None else f"{event.condition} {event.code}"

    event = record.incident
    earlier = [name(each) for each in record.changes if each.code is None or each.code not in event.related]
    others = [*(each for each in dict.fromkeys(earlier) if each != name(event)), *map(str, event.related)]
    return (
        f"{name(event)} is the probable cause; with it came {', '.join(others)}"
        if others and not event.members
        else ""
    )


def _change(before: Event | None, event: Event) -> str:
    words: list[str] = [event.status, event.severity, event.action]
    words += ["acknowledged"] * event.acknowledged + ["in maintenance"] * event.maintenance
    words += [f"count {event.count}"] * (event.count != (before.count if before else 1))
    news = [event.summary] * (not before or before.summary != event.summary)
    news += [event.note] * bool(event.note and (not before or before.note != event.note))
    return f"{_when(event.time)}  {event.revision:>2}  {'; '.join([', '.join(words), *news])}"


def _order(order: Order) -> str:
    reason = f": {order.reason}" if order.reason else ""
    return f"{_when(order.time)}  {order.kind}{' ended' * order.ends} by {order.by or 'an operator'}{reason}"


def _sink(name: str, sink: SinkRecord) -> Iterator[str]:
    for each in sink.sent:
        verb = "refused" if each.refused else "was told of"
        yield f"{_when(each.time)}  {name} {verb} change {each.revision}"
    if sink.unsent:
        yield f"{NO_TIME}  {name} was not told{' of the latest change' * bool(sink.sent)}: {sink.unsent}"


def _section(title: str, lines: Iterable[str]) -> list[str]:
    indented = [f"  {line}" for line in lines]
    return ["", title, *indented] if indented else []


def _when(time: str | None) -> str:
    return short_time(time) or NO_TIME
