"""`kernwatch scan`."""

import gc
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from kernwatch.cli.options import with_settings
from kernwatch.model.settings.root import Settings

ATTENTION_EXIT, UNKNOWN_EXIT = 1, 2


@click.command()
@click.argument("files", metavar="PATH...", nargs=-1, required=True)
@with_settings(
    "inventory",
    node="The node of lines that name none.  [default: the folder's or the file's name]",
    state_dir="Keep what was read as a history there, for `why`, `offenders` and `report`.",
    port="Then serve the dashboard on this port, until stopped.",
)
@click.option("--json", "as_json", is_flag=True, help="Print each incident's final state as a line of JSON.")
@click.option("--signals", is_flag=True, help="Print what each log line means, as a line of JSON.")
@click.option(
    "--unknown",
    type=click.IntRange(0),
    default=8,
    metavar="N",
    help="List this many kinds of apparent trouble that no rule knows.  [default: 8]",
)
def scan(settings: Settings, files: tuple[str, ...], as_json: bool, signals: bool, unknown: int) -> None:
    """Find the faults in saved logs: files, folders, archives or standard input (-).

    Reads dmesg, journalctl, syslog, kmsg, pstore, sosreports and nvidia-bug-report.log, packed or not. Exits
    with 0 if nothing needs attention, 1 if something does, and 2 on an error or if it cannot tell.

    \b
    Example:
      sudo dmesg | kernwatch scan -
      kernwatch scan /var/log/kern.log*
      kernwatch scan fleet.tar.gz --port 8479
    """
    gc.set_threshold(50_000)  # imports and storms make many objects, and next to no cycles

    from kernwatch.cli.reports.json_lines import json_line, signal_line
    from kernwatch.cli.reports.phrases import warn
    from kernwatch.cli.reports.scan import caveats, report
    from kernwatch.operations.scan import judge_and_keep, judge_files
    from kernwatch.stream_app.offline import needs_attention

    gc.freeze()  # the modules are no garbage, so no collection need walk them

    # Only the flags count: a settings file's `state_dir` and `port` are those of a service.
    keeps, serves = (click.get_current_context().params[name] is not None for name in ("state_dir", "port"))
    on_signal = (lambda *found: print(signal_line(*found))) if signals else None
    is_report = not (signals or as_json)
    job = files, settings, on_signal, is_report and unknown > 0
    with ExitStack() as stack:
        history = _history_path(settings, keeps, stack) if keeps or serves else None
        verdicts, summary = judge_and_keep(*job, history) if history else judge_files(*job, is_report)
        for warning in (*summary.warnings, *(() if is_report else caveats(verdicts, summary))):
            warn(warning)
        if not signals:
            lines = map(json_line, verdicts.incidents) if as_json else report(verdicts, summary, unknown)
            click.echo("".join(f"{line}\n" for line in lines), nl=False)
        if history and serves:
            _serve(settings, history)
    gc.freeze()  # or Python walks every object once more on its way out
    if any(map(needs_attention, verdicts.incidents)):
        sys.exit(ATTENTION_EXIT)
    sys.exit(0 if summary.is_complete and not verdicts.waiting else UNKNOWN_EXIT)


def _history_path(settings: Settings, keeps: bool, stack: ExitStack) -> Path:
    from tempfile import TemporaryDirectory

    from msgspec import structs

    from kernwatch.history.database import history_path

    if not keeps:
        settings = structs.replace(settings, state_dir=stack.enter_context(TemporaryDirectory()))
    return history_path(settings)


def _serve(settings: Settings, history: Path) -> None:
    from kernwatch.cli.reports.phrases import warn
    from kernwatch.dashboard.server import address, start_dashboard
    from kernwatch.runtime.health import Health
    from kernwatch.runtime.stopping import stop_on_signals

    stop, health = stop_on_signals(), Health()
    health.ready = True
    stop_serving = start_dashboard(settings, history, health)
    warn(f"the dashboard is at {address(settings)}; stop it with Ctrl-C.")
    while not stop.wait(1):
        health.beat()
    stop_serving()
