"""The private server: started on first use, reachable only through a Unix socket, and never evicting."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import redis

from twiceshy.schemas.errors import NoServer, StoreUnavailable
from twiceshy.store.home import home, private_folder

INSTALL_LINE = (
    "Install one with `apt install redis-server`, `brew install redis` or `conda install -c conda-forge redis-server`, "
    "or set TWICESHY_URL to a server of your own."
)
# The system's limit on a socket's path is 104 bytes on macOS and 108 on Linux.
_MAX_SOCKET_PATH = 100
_BINARIES = ("redis-server", "valkey-server")


def fetched_folder() -> Path:
    return home() / "server"


def server_binary() -> str | None:
    """The first of either kind on PATH, or else the one that `twiceshy install` fetched."""
    folders = [*os.get_exec_path(), str(fetched_folder() / "bin")]
    found = (shutil.which(name, path=folder) for folder in folders for name in _BINARIES)
    return next(filter(None, found), None)


class LocalServer:
    def __init__(self, home: Path) -> None:
        self.folder = home / "store"
        self.socket = self.folder / "redis.sock"
        if len(os.fsencode(self.socket)) > _MAX_SOCKET_PATH:
            # Not TMPDIR, which differs between the processes that must find this one socket.
            name = hashlib.sha256(os.fsencode(self.folder.resolve())).hexdigest()[:16]
            self.socket = Path("/tmp") / f"twiceshy-{os.getuid()}" / f"{name}.sock"

    @property
    def url(self) -> str:
        return f"unix://{quote(str(self.socket))}"

    def start(self, timeout: float = 60) -> None:
        """Return once the server answers. However many processes call this at once, one server starts."""
        from filelock import FileLock, Timeout

        deadline = time.monotonic() + timeout
        try:
            if private_folder(self.socket.parent).stat().st_uid != os.getuid():
                raise StoreUnavailable(f"{self.socket.parent} belongs to another user. Set your own TWICESHY_HOME.")
            with FileLock(private_folder(self.folder) / "start.lock", timeout=timeout):
                process = None
                while (state := self._state()) != "ready":
                    if process and process.poll() is not None:
                        raise StoreUnavailable(f"The local server did not start: {self._last_words()}")
                    if state == "down" and process is None:
                        process = self._spawn()
                    if time.monotonic() > deadline:
                        raise StoreUnavailable(
                            "The local server is still starting. Try again in a moment. "
                            f"If this lasts, end the process that {self.folder / 'redis.pid'} names."
                        )
                    time.sleep(0.01)
        except Timeout as error:
            raise StoreUnavailable("Another process is still starting the local server. Try again.") from error
        except OSError as error:
            raise StoreUnavailable(f"Cannot keep a store in {self.folder}: {error}. Set TWICESHY_HOME.") from error

    def stop(self) -> bool:
        """Says whether there was a server to stop."""
        from filelock import FileLock

        if self._state() == "down":
            return False
        with FileLock(self.folder / "start.lock"):
            with suppress(redis.RedisError), redis.Redis.from_url(self.url, socket_timeout=30) as client:
                client.shutdown()
            deadline = time.monotonic() + 30
            while self._state() != "down":
                if time.monotonic() > deadline:
                    raise StoreUnavailable(f"The local server did not stop: {self._last_words()}")
                time.sleep(0.01)
        return True

    def _state(self) -> str:
        try:
            with redis.Redis.from_url(self.url, socket_timeout=1, protocol=2) as client:
                client.ping()
        except (redis.BusyLoadingError, redis.TimeoutError, redis.ResponseError):
            return "busy"
        except redis.ConnectionError:
            # With no socket, a server may yet be starting or stopping, and a second would write to the same files.
            return "busy" if self._is_running() else "down"
        return "ready"

    def _is_running(self) -> bool:
        with suppress(FileNotFoundError), (self.folder / "redis.log").open("rb") as log:
            try:
                fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _spawn(self) -> "subprocess.Popen[bytes]":
        binary = server_binary()
        if binary is None:
            raise NoServer(f"twiceshy keeps its data in Redis, and found no redis-server on PATH. {INSTALL_LINE}")
        settings = {
            "port": "0",
            "unixsocket": str(self.socket),
            "unixsocketperm": "600",
            "appendonly": "yes",
            "appendfsync": "everysec",
            "save": "",
            "maxmemory-policy": "noeviction",
            "pidfile": "redis.pid",
        }
        arguments = [part for name, value in settings.items() for part in (f"--{name}", value)]
        with (self.folder / "redis.log").open("ab") as log:
            # The server inherits this lock with its output, and so holds it for as long as it lives.
            fcntl.flock(log, fcntl.LOCK_EX)
            process = subprocess.Popen(
                [binary, *arguments],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        # Reaps the server if it ends before this process does.
        threading.Thread(target=process.wait, daemon=True).start()
        return process

    def _last_words(self) -> str:
        log = self.folder / "redis.log"
        return f"{' '.join(log.read_text(errors='replace').splitlines()[-2:])} (see {log})"


@contextmanager
def throwaway_store() -> Iterator[str]:
    """The URL of a store that leaves nothing behind: a real server if there is a binary, else one in this process."""
    if server_binary() is None:
        yield "memory://throwaway-" + os.urandom(4).hex()
        return
    with tempfile.TemporaryDirectory(prefix="twiceshy-") as folder:
        server = LocalServer(Path(folder))
        try:
            server.start()
            yield server.url
        finally:
            server.stop()
