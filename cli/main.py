"""The `kernwatch` command."""

import importlib
import io
import sys

import click

from kernwatch import __version__
from kernwatch.cli import commands
from kernwatch.model.errors import KernwatchError
from kernwatch.model.text import printable

ERROR_EXIT = 2
# By module, the libraries that the node's Debian package leaves to the server's.
SERVER_LIBRARIES = {
    "aiokafka": "aiokafka",
    "faust": "faust-streaming",
    "lightkube": "lightkube",
    "mode": "mode-streaming",
}


class LazyCommands(click.Group):
    """Imports only the command that runs, so that `scan` never pays for Faust."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        import pkgutil

        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
        return command


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kernwatch", message="%(prog)s %(version)s")
def kernwatch() -> None:
    """Turn GPU and network faults in kernel logs into incidents.

    \b
    Example:
      sudo dmesg | kernwatch scan -
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a log can hold what the locale cannot write
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        kernwatch(prog_name="kernwatch")
    except ModuleNotFoundError as error:
        if error.name not in SERVER_LIBRARIES:
            raise
        click.echo(f"kernwatch: this needs {error.name}, which is in the package kernwatch-server.", err=True)
        sys.exit(ERROR_EXIT)
    except (KernwatchError, OSError) as error:  # such as a full disk under standard output
        click.echo(f"kernwatch: {printable(str(error))}", err=True)
        if isinstance(error, OSError):
            sys.stdout = None  # or Python tries its buffer again at exit, and complains
        sys.exit(ERROR_EXIT)
