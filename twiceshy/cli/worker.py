"""The `worker` command."""

import os
import sys
from typing import Annotated

import typer

from twiceshy.store.addresses import resolve_address
from twiceshy.store.logs import configure_logging

app = typer.Typer()


@app.command()
def worker(
    only: Annotated[
        list[str] | None, typer.Option("--only", metavar="NAMESPACE", help="Serve just this one. May be repeated.")
    ] = None,
) -> None:
    """Keep the views of all namespaces up to date. Several workers share them out."""
    # FastStream takes half a second to import, which no other command should pay.
    import asyncio

    from twiceshy.consumers.worker import Worker

    configure_logging(json=not sys.stderr.isatty(), level=os.environ.get("TWICESHY_LOG_LEVEL", "info"))
    asyncio.run(Worker(resolve_address(), only or None).run_until_signalled())
