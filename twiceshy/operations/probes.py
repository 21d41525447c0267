"""A worker's port for probes and scrapes. It has its own threads, so it answers while the worker is stuck."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import msgspec

from twiceshy.consumers.worker import Worker
from twiceshy.operations.health import health
from twiceshy.operations.metrics import CONTENT_TYPE, render_metrics
from twiceshy.schemas.errors import InvalidInput


def _answer(worker: Worker, path: str) -> tuple[int, str, bytes]:
    if path == "/health":
        found = health(worker.link, worker)
        return 200 if found.ok else 503, "application/json", msgspec.json.encode(found)
    if path == "/live":
        is_live = worker.is_live
        return 200 if is_live else 503, "application/json", msgspec.json.encode({"ok": is_live})
    if path == "/metrics":
        return 200, CONTENT_TYPE, render_metrics(worker.link, worker)
    return 404, "text/plain", b"This port serves /health, /live and /metrics.\n"


@contextmanager
def serving_probes(worker: Worker, host: str, port: int) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, kind, body = _answer(worker, self.path.partition("?")[0])
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """A line for each probe would drown the worker's log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InvalidInput(
            f"Cannot listen on {host} port {port}: {error.strerror}. Change --host or --port."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="twiceshy-probes", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
