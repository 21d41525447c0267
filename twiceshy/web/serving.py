"""`serve`: the worker, the hooks' socket and the HTTP application, in one process."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from twiceshy.consumers.worker import Worker
from twiceshy.integrations.coding_agents.server import serve_hooks
from twiceshy.store.addresses import resolve_address, shared_url
from twiceshy.web.listening import DEFAULT_HOST, DEFAULT_PORT, is_loopback, listen, require_tokens, url_of
from twiceshy.web.running import registered
from twiceshy.web.tokens import Tokens

Part = Callable[[asyncio.Event], Awaitable[object]]

# The parts share one pool, and with asyncio's few threads some slow queries would hold up the worker and the hooks.
_THREADS = 128


def serve(
    url: str | None = None,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    on_ready: Callable[[str], object] | None = None,
    *,
    namespace: str | None = None,
    allowed_hosts: Collection[str] = (),
    http: bool = True,
    hooks: bool = False,
) -> None:
    """Run until SIGINT or SIGTERM. `on_ready` gets the server's URL once it answers, and must not wait for it.

    `hooks` is off unless asked for, so that real agents never record into a throwaway store.
    """
    url = shared_url(url)
    worker = Worker(resolve_address(url), answers=http)
    parts: list[Part] = [worker.run]
    if hooks:
        parts.append(lambda stop: serve_hooks(stop, url, worker.answering))
    with ExitStack() as stack:
        stack.enter_context(registered())
        if http:
            tokens = Tokens()
            tokens.all()  # A damaged file is better found now than at the first request.
            if allowed_hosts:
                require_tokens(tokens, "With --allow-host other machines can reach the server")
            listener = stack.enter_context(listen(host, port, tokens))
            with worker.link.client() as client:
                client.ping()

            # A hook that starts a server should not wait for these imports.
            from twiceshy.web.app import create_app
            from twiceshy.web.http_server import HttpServer

            exposed = not is_loopback(host)
            names = [host, *allowed_hosts] if exposed else allowed_hosts
            app = create_app(url, namespace, tokens=tokens, allowed_hosts=names, exposed=exposed, worker=worker)
            server = HttpServer(app, lambda: on_ready and on_ready(url_of(listener)))
            parts.append(partial(server.run_until, listener=listener))
        asyncio.run(_run_together(parts))


async def _run_together(parts: Sequence[Part]) -> None:
    """A part that fails stops the others in good order, and then its error is raised."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop.set)

    async def run(part: Part) -> None:
        try:
            await part(stop)
        except BaseException:
            stop.set()
            raise

    for outcome in await asyncio.gather(*map(run, parts), return_exceptions=True):
        if outcome is not None:
            raise outcome
