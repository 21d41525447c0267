"""The `twiceshy` command: its groups of subcommands, and how errors reach the user."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from twiceshy.cli.common import note
from twiceshy.cli.table import CommandTable
from twiceshy.schemas.errors import TwiceshyError

_DAILY = {
    "Start here": ("demo", "analyze", "install", "serve", "doctor"),
    "Every day": ("lessons", "review", "remember", "list", "show", "resolve", "mute"),
}


class _Commands(TyperGroup):
    """Its help lists the daily commands only, unless all were asked for."""

    lists_all = False

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = CommandTable()  # type: ignore[assignment]

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.commands) if self.lists_all else [name for daily in _DAILY.values() for name in daily]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        if not self.lists_all:
            self.epilog = f"`twiceshy --help-all` lists all {len(self.commands)} commands."
            for panel, names in _DAILY.items():
                for name in names:
                    self.commands[name].rich_help_panel = panel  # type: ignore[attr-defined]
        super().format_help(ctx, formatter)


app = typer.Typer(cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)


def _print_all_commands(context: typer.Context, asked: bool) -> None:
    if asked:
        assert isinstance(context.command, _Commands)
        context.command.lists_all = True
        typer.echo(context.get_help())
        raise typer.Exit


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"twiceshy {version('twiceshy')}")
        raise typer.Exit


@app.callback()
def options(
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Instead of TWICESHY_NAMESPACE.")] = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    __: Annotated[
        bool, typer.Option("--help-all", callback=_print_all_commands, is_eager=True, help="List every command.")
    ] = False,
) -> None:
    """A shared memory of mistakes for AI agents. Reads TWICESHY_URL, TWICESHY_NAMESPACE and TWICESHY_HOME."""
    if namespace:
        os.environ["TWICESHY_NAMESPACE"] = namespace


def main() -> None:
    # Folding makes many objects and no cycles. At the default threshold, the collector takes a fifth of its time.
    gc.set_threshold(100_000)
    # The system takes the memory back anyway, and the collector's last passes would be a fifth of a short command.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="twiceshy")
    except TwiceshyError as error:
        note(f"twiceshy: {error}")
        sys.exit(1)
    except OSError as error:
        note(f"twiceshy: {error.filename}: {error.strerror}" if error.filename else f"twiceshy: {error}")
        sys.exit(1)
