"""Keeping a worker's snapshots up to date. A process of low priority makes them, so that no agent ever waits for it."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from twiceshy.consumers.replay import Progress
from twiceshy.consumers.resuming import LONG_LOG, RecordingReplay, spacing
from twiceshy.projections.registry import registry
from twiceshy.schemas.errors import StoreError
from twiceshy.schemas.times import DAY, HOUR, SECOND
from twiceshy.store.addresses import resolve_address
from twiceshy.store.diagnostics import logger
from twiceshy.store.generations import Generations
from twiceshy.store.home import private_folder
from twiceshy.store.keys import Keys
from twiceshy.store.link import Link
from twiceshy.store.log import Log
from twiceshy.store.snapshots import Snapshots, folder_of

_TIMEOUT_SECONDS = 30
_NICENESS = 19
_LOOK_SECONDS = 2.0
# Looking at many namespaces gets at most a hundredth of the time.
_REST = 100
# Snapshots of the present fit no time before a merge, or before the first entry that is dated later than its followers.
_AGES = (HOUR, DAY)


class _Standing(NamedTuple):
    """New live views mean a new grouping or history."""

    entries: int
    live: str | None
    files: list[Path]


class Snapshotter:
    """It runs one process at a time, for the next namespace whose log has grown or changed."""

    def __init__(self, link: Link) -> None:
        self._link, self._layout = link, registry().layout
        self._made: dict[str, _Standing] = {}
        self._entries: dict[str, int] = {}
        self._running: tuple[str, subprocess.Popen[bytes]] | None = None
        self._lock, self._stopped = threading.Lock(), False

    def tend(self, namespaces: Iterable[str]) -> float:
        """Gives how long to rest. Nothing that goes wrong here is a problem of the worker's."""
        started = time.monotonic()
        if self._link.address.kind != "memory" and self._is_idle():
            for namespace in sorted(namespaces, key=lambda name: name in self._made):
                with suppress(StoreError, OSError):
                    if self._start_if_due(namespace):
                        return _LOOK_SECONDS / 4
        return max(_LOOK_SECONDS, min(60, _REST * (time.monotonic() - started)))

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        if self._running:
            self._running[1].terminate()
            with suppress(subprocess.TimeoutExpired):
                self._running[1].wait(_LOOK_SECONDS)

    def _is_idle(self) -> bool:
        if self._running and self._running[1].poll() is not None:
            namespace, self._running = self._running[0], None
            with suppress(StoreError):
                self._made[namespace] = self._made[namespace]._replace(files=self._files(namespace))
        return self._running is None

    def _start_if_due(self, namespace: str) -> bool:
        keys = Keys(namespace, self._layout)
        entries = Log(self._link, keys).counts()[0]
        before, self._entries[namespace] = self._entries.get(namespace, entries), entries
        if entries < LONG_LOG:
            if folder_of(namespace).exists():
                # Those of a stream that was deleted must not outlive it.
                Snapshots(Log(self._link, keys), self._layout).contents()
            return False
        standing = _Standing(entries, Generations(self._link, keys, self._layout).names()[0], self._files(namespace))
        made = self._made.get(namespace)
        is_fresh = made and abs(entries - made.entries) < spacing(entries) and made[1:] == standing[1:]
        # An import that is under way would outdate them at once.
        if is_fresh or entries - before >= spacing(entries):
            return False
        with self._lock:
            if not self._stopped:
                self._made[namespace], self._running = standing, (namespace, self._start(namespace))
        return True

    def _start(self, namespace: str) -> "subprocess.Popen[bytes]":
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, namespace, str(os.getpid())],
            env={**os.environ, "TWICESHY_URL": self._link.address.given},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            process_group=0,
        )
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, child.pid, _NICENESS)
        return child

    def _files(self, namespace: str) -> list[Path]:
        return Snapshots(Log(self._link, Keys(namespace)), self._layout).files()


def make_snapshots(log: Log, progress: Progress | None = None) -> None:
    folder = folder_of(log.keys.namespace)
    private_folder(folder.parent)
    # Workers may share a home. The second then finds the work done.
    with FileLock(private_folder(folder) / "lock"):
        for at in (None, *(int(time.time() * SECOND) - age for age in _AGES)):
            replay = RecordingReplay(log, registry(), log.counts()[0], at, None)
            replay.progress = progress
            replay.advance(log.tail())


def _main(namespace: str, worker: int) -> None:
    def end_with_worker(_: int) -> None:
        if os.getppid() != worker:
            sys.exit()

    # A fold takes SystemExit for a plug-in's fault, and KeyboardInterrupt it lets through.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # It must never start the private store again, once that was stopped.
    address = replace(resolve_address(), local=None)
    try:
        make_snapshots(Log(Link(address, _TIMEOUT_SECONDS), Keys(namespace)), end_with_worker)
    except KeyboardInterrupt:
        pass
    except (StoreError, OSError) as error:
        logger().warning("snapshot_not_saved", namespace=namespace, reason=str(error))
        sys.exit(1)


if __name__ == "__main__":
    _main(sys.argv[1], int(sys.argv[2]))
