"""uvicorn, run as one part of a larger process."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from litestar import Litestar

_GRACE_SECONDS = 5


class HttpServer(uvicorn.Server):
    def __init__(self, app: Litestar, on_ready: Callable[[], object]) -> None:
        config = uvicorn.Config(
            app,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=2 * _GRACE_SECONDS,
        )
        super().__init__(config)
        self._app = app
        self._on_ready = on_ready

    async def run_until(self, stop: asyncio.Event, listener: socket.socket) -> None:
        async def end_on_stop() -> None:
            await stop.wait()
            self._app.state.stopping.set()
            self.should_exit = True
            await asyncio.sleep(_GRACE_SECONDS)
            # These clients have stopped reading or sending. Hanging up ends their requests without an error.
            for connection in list(self.server_state.connections):
                connection.transport.abort()

        watcher = asyncio.create_task(end_on_stop())
        try:
            await self.serve([listener])
        finally:
            watcher.cancel()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._on_ready()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process handles signals, for all of its parts."""
        yield
