"""Commands about the views as a whole."""

from typing import Annotated

import typer

from twiceshy.cli.common import AsJson, At, KnownAt, open_memory, print_json, print_table, progress, say
from twiceshy.schemas.errors import InvalidInput

app = typer.Typer()

_DIFFERENCES_SHOWN = 20


@app.command()
def status(as_json: AsJson = False, at: At = None, known_at: KnownAt = None) -> None:
    """How many events there are, what became of them, and how many still wait."""
    with open_memory(catch_up=False) as memory:
        found = memory.status(at, known_at)
    if as_json:
        print_json(found)
        return
    say(f"Namespace {memory.namespace!r} in {memory.store.label}\n")
    row = found.events, found.applied, found.duplicates, found.dead_letters, found.lag
    print_table(("Events", "Applied", "Duplicates", "Dead letters", "Lag"), [row])


@app.command()
def replay(
    verify: Annotated[bool, typer.Option("--verify", help="Compare the result with the live views.")] = False,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Build new views beside them, and switch.")] = False,
    as_json: AsJson = False,
    accept_faults: Annotated[
        bool, typer.Option("--accept-faults", help="Switch even if entries now make a projection raise.")
    ] = False,
) -> None:
    """Fold the whole log again."""
    if not (verify or rebuild):
        raise InvalidInput("Say what to do with the replay: --verify, --rebuild, or both.")
    with open_memory(catch_up=False) as memory:
        total = memory.log().counts()[0]
        if rebuild:
            with progress("Rebuilding", total) as advance:
                memory.rebuild(advance, accept_faults=accept_faults)
            if not as_json:
                say(f"Rebuilt the views from {memory.status().events:,} events.")
            elif not verify:
                print_json(memory.status())
        if not verify:
            return
        with progress("Replaying", total) as advance:
            result = memory.verify(advance)
    if as_json:
        print_json(result)
    elif result.ok:
        say(f"The live views equal a replay of {result.events:,} events.")
    else:
        rows = (
            (one.key, one.live or "absent", one.replayed or "absent") for one in result.differences[:_DIFFERENCES_SHOWN]
        )
        print_table(("Key", "Live", "Replayed"), rows)
        say(f"\n{len(result.differences):,} difference(s). `twiceshy replay --rebuild` replaces the live views.")
    raise typer.Exit(0 if result.ok else 1)
