"""Whether the store is well enough for a starting server to be worth the wait."""

import hashlib
import os
import socket
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from twiceshy.hook.places import MAX_SOCKET_PATH, home

_PATIENCE_SECONDS = 1


def probe_store() -> threading.Event:
    """The event is set once the store has answered, or has turned out to be one that the server will start."""
    is_well = threading.Event()

    def probe() -> None:
        with suppress(OSError, ValueError):
            _ping(os.environ.get("TWICESHY_URL", "").strip())
            is_well.set()

    # On a thread, since looking a host's name up has no time limit.
    threading.Thread(target=probe, daemon=True).start()
    return is_well


def local_socket() -> str:
    """Where `twiceshy.store.local_server` listens."""
    folder = Path(home(), "store")
    if len(os.fsencode(folder / "redis.sock")) <= MAX_SOCKET_PATH:
        return str(folder / "redis.sock")
    return f"/tmp/twiceshy-{os.getuid()}/{hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]}.sock"


def _ping(url: str) -> None:
    parts = urlsplit(url)
    if not url:
        with suppress(FileNotFoundError, ConnectionRefusedError):
            _ping_path(local_socket())
    elif parts.scheme == "unix":
        _ping_path(unquote(parts.path))
    elif parts.scheme != "memory":
        first = urlsplit("//" + parts.netloc.rpartition("@")[2].partition(",")[0])
        port = first.port or (26379 if "sentinel" in parts.scheme else 6379)
        with socket.create_connection((first.hostname or "localhost", port), _PATIENCE_SECONDS) as connection:
            _await_answer(connection)


def _ping_path(path: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_PATIENCE_SECONDS)
        connection.connect(path)
        _await_answer(connection)


def _await_answer(connection: socket.socket) -> None:
    """A server that wants a password or TLS refuses or hangs up. That is as good a sign of life as PONG."""
    with suppress(ConnectionResetError):
        connection.sendall(b"PING\r\n")
        connection.recv(1)
