"""A namespace's files of snapshots, under the home. They only save work, so one that is in any doubt is deleted.

A file never changes once it has its name, which is `STORE.REVISION.LAYOUT.CHECKSUM.sqlite`.
"""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from twiceshy.store.home import home, private_folder
from twiceshy.store.log import Log
from twiceshy.store.snapshot_file import Contents, Draft, Mark, SnapshotSource, read_contents

FILE_ERRORS = (OSError, sqlite3.Error)

_MOST_FILES = 4
# For a draft, and for the files of another layout or store.
_ABANDONED_SECONDS = 24 * 3600


class Snapshots:
    """Those of one layout, and of the log's history as it was when this object was made."""

    def __init__(self, log: Log, layout: str) -> None:
        self._log, self.folder = log, folder_of(log.keys.namespace)
        self._revision = log.catalog().revision
        self._store = _digest(log.link.address.label.encode())
        self._history = f"{self._store}.{self._revision}"
        self._kind = f"{self._history}.{layout}"

    def files(self) -> list[Path]:
        """It deletes on the way those of an earlier history, and what other processes have left behind."""
        for path in self.folder.glob("*.*"):
            with suppress(OSError):
                if self._is_obsolete(path):
                    path.unlink()
        return sorted(self.folder.glob(f"{self._kind}.*.sqlite"))

    def contents(self) -> dict[Path, Contents]:
        """Of each file that rests on this very log, and not on an earlier stream of its name."""
        found = {}
        for path in self.files():
            with _deleted_if_damaged(path):
                contents = read_contents(path)
                if contents.seal == self.seal(contents.seal[0]):
                    found[path] = contents
                else:
                    path.unlink()
        return found

    def seal(self, position: str) -> tuple[str, str]:
        return position, _digest(self._log.get(position) or b"")

    def open(self, path: Path, mark: Mark) -> SnapshotSource | None:
        with _deleted_if_damaged(path):
            source = SnapshotSource(path, mark)
            if path == self._named(path):
                # The files that were used least recently are the first to go.
                with suppress(OSError):
                    os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
                return source
            path.unlink()
        return None

    def draft(self, base: SnapshotSource | None) -> Draft | None:
        """None if the history has changed. Should it change from now on, `forget` will find the draft."""
        private_folder(self.folder.parent)
        path = private_folder(self.folder) / f"{self._history}.{os.urandom(4).hex()}.draft"
        path.touch(0o600)
        draft = Draft(path)
        try:
            if self._is_current():
                draft.start(base)
                return draft
        except BaseException:
            draft.discard()
            raise
        draft.discard()
        return None

    def publish(self, draft: Draft, contents: Contents, outdone: list[Path]) -> None:
        draft.finish(contents)
        path = self._named(draft.path)
        if not self._is_current():
            return
        draft.path.replace(path)
        others = {*self.folder.glob(f"{self._store}.*.sqlite")} - {path}
        by_use = sorted(others.difference(outdone), key=lambda other: other.stat().st_atime, reverse=True)
        for other in others.difference(by_use[: _MOST_FILES - 1]):
            other.unlink(missing_ok=True)

    def _is_obsolete(self, path: Path) -> bool:
        if path.name.startswith(f"{self._kind}."):
            return False
        if path.name.startswith(f"{self._store}.") and not path.name.startswith(f"{self._history}."):
            return self._is_current()
        status = path.stat()
        return time.time() - max(status.st_atime, status.st_mtime) > _ABANDONED_SECONDS

    def _is_current(self) -> bool:
        return self._log.catalog().revision == self._revision

    def _named(self, path: Path) -> Path:
        checksum = 0
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(8 << 20):
                checksum = zlib.crc32(chunk, checksum)
        return self.folder / f"{self._kind}.{checksum:08x}.sqlite"


def folder_of(namespace: str) -> Path:
    return home() / "snapshots" / _digest(namespace.encode())


def drop_snapshots(namespace: str) -> None:
    """Those of every store, since one store may go by several addresses."""
    # Drafts go first, or one could get its name between the listing and the deleting.
    for pattern in ("*.draft", "*.sqlite"):
        for path in folder_of(namespace).glob(pattern):
            path.unlink(missing_ok=True)


@contextmanager
def _deleted_if_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (*FILE_ERRORS, msgspec.DecodeError, ValueError):
        with suppress(OSError):
            path.unlink()


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
