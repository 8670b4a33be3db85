"""`incidents` as a table for a terminal."""

from collections.abc import Container

from kernwatch.model.events import Event
from kernwatch.model.text import printable
from kernwatch.model.verdicts import SEVERITY_RANK


def urgency(event: Event) -> tuple[bool, bool, int, str]:
    """Open ones first, a fleet incident before its members, and then the worst and the oldest."""
    rank = SEVERITY_RANK[event.severity]
    return event.status != "open", bool(event.fleet_incident), -rank, event.first_seen or ""


def print_incidents(events: list[Event], in_maintenance: Container[str]) -> None:
    """The nodes `in_maintenance` are named apart, since an event from before its start does not show it."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    fixed = (
        Column(name, no_wrap=True)
        for name in ("Incident", "Node", "Severity", "Status", "Since (UTC)", "Action")
    )
    table = Table(*fixed, Column("Summary", min_width=20, overflow="fold"), box=None, pad_edge=False)
    for event in events:
        since = (event.first_seen or "")[5:16].replace("T", " ")
        marks = {
            "drill": event.synthetic,
            "acknowledged": event.acknowledged,
            "maintenance": event.node in in_maintenance,
        }
        summary = "".join(f"({mark}) " for mark, holds in marks.items() if holds) + event.summary
        action = f"see {event.fleet_incident[:8]}" if event.fleet_incident else event.action
        cells = (event.incident[:8], event.node, event.severity, event.status, since, action, summary)
        table.add_row(*(Text(printable(cell)) for cell in cells))
    console = Console()
    console.width = max(console.width if console.is_terminal else 250, 110)
    console.print(table)
