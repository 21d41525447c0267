"""Events that wait on disk while the store is down. Each has an id, so sending one twice counts it once."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from filelock import FileLock, Timeout

from twiceshy.store.addresses import Address
from twiceshy.store.home import home, private_folder

_BATCH = 200


def _store_folder(address: Address) -> Path:
    name = "local" if address.local else hashlib.sha256(address.label.encode()).hexdigest()[:12]
    return home() / "spool" / name


def spooled_namespaces(address: Address) -> list[str]:
    folders = {file.parent.name for file in _store_folder(address).glob("ns-*/*.jsonl")}
    return sorted(unquote(folder.removeprefix("ns-")) for folder in folders)


class Spool:
    def __init__(self, address: Address, namespace: str) -> None:
        self.folder = _store_folder(address) / f"ns-{quote(namespace, safe='')}"
        self._path = str(self.folder)

    def put(self, entries: Sequence[bytes]) -> None:
        # The file appears whole or not at all, so a sender never meets a torn one.
        draft = private_folder(self.folder.parent) / f"{time.time_ns():020}-{os.urandom(4).hex()}.draft"
        with draft.open("wb") as file:
            file.write(b"\n".join(entries))
            file.flush()
            os.fsync(file.fileno())
        while True:
            try:
                draft.rename(private_folder(self.folder) / f"{draft.stem}.jsonl")
                return
            except FileNotFoundError:
                if not draft.exists():
                    raise

    def may_hold_events(self) -> bool:
        return os.access(self._path, os.F_OK)

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.jsonl"))

    def drain(self, append: Callable[[list[bytes]], object], deadline: float | None = None) -> bool:
        """Send what waits, oldest first. Says whether all of it went before the deadline."""
        wait = 60 if deadline is None else max(0, deadline - time.monotonic())
        try:
            with FileLock(f"{self._path}.lock", timeout=wait):
                files = self.files()
                for first in range(0, len(files), _BATCH):
                    if deadline is not None and time.monotonic() > deadline:
                        return False
                    batch = files[first : first + _BATCH]
                    append([entry for file in batch for entry in file.read_bytes().splitlines()])
                    for file in batch:
                        file.unlink()
                if not any(self.folder.iterdir()):
                    self.folder.rmdir()
        except Timeout:
            return False
        except OSError:
            return not self.files()
        return True
