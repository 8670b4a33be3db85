"""`kernwatch incidents`."""

from contextlib import closing

import click

from kernwatch.cli.options import with_site
from kernwatch.model.settings.root import Settings


@click.command()
@with_site
@click.option("--node", "nodes", metavar="HOSTS", help="Only these nodes, such as gpu-[001-064].")
@click.option("--all", "with_info", is_flag=True, help="Also those at `info`, which need no ticket.")
@click.option("--json", "as_json", is_flag=True, help="Print each incident's latest event as a line of JSON.")
def incidents(settings: Settings, nodes: str | None, with_info: bool, as_json: bool) -> None:
    """List the unresolved incidents, worst first.

    \b
    Example:
      kernwatch incidents --brokers kafka-1:9092
    """
    from kernwatch.cli.reports.incident_list import print_incidents, urgency
    from kernwatch.cli.reports.live_events import render
    from kernwatch.cli.reports.phrases import warn
    from kernwatch.operations.status import advised, open_feed, reasons_to_doubt
    from kernwatch.parsers.host_lists import expand

    wanted = set(expand(nodes)) if nodes else None
    with closing(open_feed(settings)) as feed:
        view = feed.snapshot()
    found = [
        advised(event, view)
        for event in view.incidents
        if (with_info or event.severity != "info")
        and (wanted is None or wanted & {event.node, *(member.node for member in event.members)})
    ]
    found.sort(key=urgency)
    doubts = list(reasons_to_doubt(feed, view, wanted))
    if as_json:
        click.echo(render(found, as_json=True), nl=False)
    elif found:
        print_incidents(found, {node for node, status in view.nodes.items() if status.maintenance_until})
    elif doubts:
        click.echo("No incident is listed, but that is no all-clear.")
    else:
        click.echo("No incident is unresolved." if with_info else "No incident above info is unresolved.")
    for doubt in doubts:
        warn(doubt)
