"""Disrupt a fleet's processes, network and disks at random, and compare what arrives with an offline run."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import click

from tests.chaos import sandbox
from tests.chaos.run import COUNTED, IN_KAFKA_LIMIT_S, UNSENT_LIMIT_S, run


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(8), default=200, show_default=True)
@click.option(
    "--disruptions",
    type=click.IntRange(0),
    default=1000,
    show_default=True,
    help="Of the network, by SIGSTOP and by full disks; kills come on top. 0 deals each kind once.",
)
@click.option("--seed", default=1, show_default=True)
def main(nodes, disruptions, seed):
    sandbox.enter()
    folder, started = Path(tempfile.mkdtemp(prefix="kernwatch-chaos-")), time.monotonic()
    click.echo(f"Running, with the services' logs in {folder}", err=True)
    result = run(folder, nodes, disruptions, seed)
    turmoil, delays = result.turmoil, result.delays
    click.echo(
        f"{nodes} nodes, {result.lines:,} lines, {result.events:,} events, {time.monotonic() - started:.0f} s"
    )
    for kind in (*COUNTED, "kill", "refuse"):
        by_role = {role: count for (role, each), count in turmoil.dealt.items() if each == kind}
        click.echo(f"{turmoil.count(kind):5} {kind}: {listed(by_role)}")
    click.echo(
        f"Expected exits (a history with a full disk; a broker): {listed(turmoil.expected_exits) or 'none'}"
    )
    click.echo(f"Events topic: {listed(result.topic)}")
    click.echo(f"Webhook:      {listed(result.webhook)}")
    click.echo(
        f"{delays.planted} planted faults, {delays.seen_ok} of them seen on a node that was still ok. "
        f"Longest ok: {delays.in_kafka_s:.0f} s once in Kafka (limit {IN_KAFKA_LIMIT_S}), "
        f"{delays.unsent_s:.0f} s while unsent (limit {UNSENT_LIMIT_S})"
    )
    click.echo(f"Flaws: {', '.join(result.flaws) or 'none'}")
    if not result.flaws:
        shutil.rmtree(folder)
    sys.exit(bool(result.flaws))


def listed(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.items())


main()
