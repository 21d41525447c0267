"""The `worker` command."""

import os
import sys
from contextlib import nullcontext
from typing import Annotated

import typer

from twiceshy.schemas.errors import InvalidInput
from twiceshy.store.addresses import resolve_address
from twiceshy.store.logs import configure_logging

app = typer.Typer()

_LEVELS = ("debug", "info", "warning", "error")


@app.command()
def worker(
    only: Annotated[
        list[str] | None, typer.Option("--only", metavar="NAMESPACE", help="Serve just this one. May be repeated.")
    ] = None,
    port: Annotated[
        int | None, typer.Option("--port", min=1, max=65535, help="Answer /health, /live and /metrics on this port.")
    ] = None,
    host: Annotated[str, typer.Option("--host", help="The address for --port. It asks for no token.")] = "127.0.0.1",
) -> None:
    """Keep the views of all namespaces up to date. Several workers share them out.

    With TWICESHY_WEBHOOK_URL set, it also posts regressions and promotions there.
    """
    # FastStream takes half a second to import, which no other command should pay.
    import asyncio

    from twiceshy.consumers.worker import Worker
    from twiceshy.operations.probes import serving_probes

    level = os.environ.get("TWICESHY_LOG_LEVEL", "").strip().lower() or "info"
    if level not in _LEVELS:
        raise InvalidInput(f"TWICESHY_LOG_LEVEL must be one of {', '.join(_LEVELS)}.")
    configure_logging(json=not sys.stderr.isatty(), level=level)
    running = Worker(resolve_address(), only or None)
    with serving_probes(running, host, port) if port else nullcontext():
        asyncio.run(running.run_until_signalled())
