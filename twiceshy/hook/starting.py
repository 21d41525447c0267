"""Starting the server, once however many hooks find it missing."""

import fcntl
import os
import subprocess
import sys
import time
from pathlib import Path

from twiceshy.hook.places import STARTED_BY_HOOK, Places, home

_MAX_LOG_BYTES = 1 << 20
_SECONDS_AFTER_FAILED_START = 30
# A server may listen and only then give up on its store. That too is a start that failed, and must not repeat at once.
_MARKING_FAILURE = '"$@"; [ $? != 1 ] || : > "$0"'


class Starter:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._server: subprocess.Popen[bytes] | None = None
        places.make()

    def keep_starting(self) -> bool:
        """Start a server unless another hook's is alive. False if the last one has just failed."""
        if self._server:
            return self._server.poll() is None
        with open(self._places.file("start.lock"), "ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            if time.time() < self._places.start_due() + _SECONDS_AFTER_FAILED_START:
                return False
            Path(self._places.starting).touch()
            # The server inherits the lock, which is therefore free exactly when that process is gone.
            self._server = self._spawn(lock.fileno())
        return True

    def _spawn(self, lock: int) -> "subprocess.Popen[bytes]":
        serve = [sys.executable, "-P", "-m", "twiceshy", "serve", "--hooks-only"]
        log = Path(self._places.file("serve.log"))
        with log.open("wb" if log.exists() and log.stat().st_size > _MAX_LOG_BYTES else "ab") as output:
            return subprocess.Popen(
                ["/bin/sh", "-c", _MARKING_FAILURE, self._places.starting, *serve],
                cwd=self._places.folder,
                env=server_environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock],
                start_new_session=True,
            )


def server_environment() -> dict[str, str]:
    # The server outlives this session, and serves other projects too.
    inherited = {name: value for name, value in os.environ.items() if name != "TWICESHY_NAMESPACE"}
    # A conda environment that is not active has its redis-server beside its Python.
    path = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    return inherited | {"TWICESHY_HOME": home(), "PATH": path, STARTED_BY_HOOK: "1"}
