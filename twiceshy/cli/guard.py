"""Commands for the warning before a call, and for learned lessons."""

from typing import Annotated

import typer

from twiceshy.cli.common import AsJson, At, KnownAt, Limit, Session, note, open_memory, print_json, print_table, say
from twiceshy.cli.recording import json_or_text

# 1 and 2 already mean an error and bad usage.
_BLOCKED = 3

app = typer.Typer()


@app.command()
def check(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="The tool about to be called.")],
    args: Annotated[str, typer.Argument(metavar="ARGS", help="The call's arguments, as JSON or text.")],
    session: Session = None,
    as_json: AsJson = False,
    at: At = None,
    known_at: KnownAt = None,
    cwd: Annotated[str | None, typer.Option(metavar="FOLDER", help="The folder that the call would run in.")] = None,
) -> None:
    """Warn if a call is very likely to fail. Exits with 3 if a rule blocks it."""
    with open_memory() as memory:
        warning = memory.check(tool, json_or_text(args), session=session, at=at, known_at=known_at, cwd=cwd)
    if as_json:
        print_json(warning)
    elif warning:
        say(warning.text)
    else:
        note("Nothing is known against this call.")
    if warning and warning.blocking:
        raise typer.Exit(_BLOCKED)


@app.command()
def learned(
    signature: Annotated[str | None, typer.Argument(metavar="[SIG]", help="Only this mistake's.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    at: At = None,
    known_at: KnownAt = None,
) -> None:
    """The fixes that agents were seen to find, confirmed ones first."""
    with open_memory() as memory:
        fixes = memory.learned(signature, limit, at, known_at)
    if as_json:
        print_json(fixes)
        return
    print_table(
        ("Id", "Signature", "Status", "Sessions", "Trouble", "Fix"),
        ((fix.id, fix.signature, fix.status, fix.session_count, fix.trouble, fix.text) for fix in fixes),
        empty="No learned fixes yet. They need failures and successes recorded with their arguments and a session.",
    )
    if limit and len(fixes) == limit:
        note(f"The first {limit}. `--limit 0` shows them all.")
