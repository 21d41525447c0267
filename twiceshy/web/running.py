"""Which servers of this TWICESHY_HOME run. Each holds a lock on a file named for its process id.

The system frees the lock when the process ends, however it ends. So an id that was reused is never signalled.
"""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from twiceshy.schemas.errors import TwiceshyError
from twiceshy.store.home import home, private_folder

_PATIENCE_SECONDS = 30


@contextmanager
def registered() -> Iterator[None]:
    record = private_folder(_folder()) / f"{os.getpid()}-{os.urandom(4).hex()}.pid"
    draft = record.with_suffix(".new")
    with draft.open("w") as file:
        # Locked before it gets its name, or `stop` could take it for a dead server's.
        fcntl.flock(file, fcntl.LOCK_EX)
        draft.rename(record)
        try:
            yield
        finally:
            record.unlink(missing_ok=True)


def running_servers() -> dict[Path, int]:
    """Each live server's record and process id. Records of dead ones are cleared away."""
    return {record: int(record.name.partition("-")[0]) for record in _folder().glob("*-*.pid") if _is_held(record)}


def stop_servers() -> int:
    """End them all, and say how many there were."""
    servers = running_servers()
    for number in (signal.SIGTERM, signal.SIGKILL):
        for record, pid in servers.items():
            with suppress(ProcessLookupError):
                if _is_held(record):
                    os.kill(pid, number)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (left := [pid for record, pid in servers.items() if _is_held(record)]) and time.monotonic() < deadline:
            time.sleep(0.02)
    if left:
        raise TwiceshyError(f"The server with process id {left[0]} did not end. Look at that process.")
    return len(servers)


def _folder() -> Path:
    # Containers can share a home, and there the same id means another process.
    ids = Path("/proc/self/ns/pid")
    return home() / "serving" / (str(ids.stat().st_ino) if ids.exists() else "host")


def _is_held(record: Path) -> bool:
    try:
        with record.open() as file:
            # Shared, so that one `stop` never takes another's probe for a server.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    record.unlink(missing_ok=True)
    return False
