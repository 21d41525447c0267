"""Prepares the entries of a long log in helper processes, while this one folds them in order.

A helper is this module, run by the same interpreter. Whatever no helper gets to, or fails at, is prepared here.
"""

import gc
import os
import pickle
import socket
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from subprocess import DEVNULL, Popen

from twiceshy.engine.grouping import Grouping
from twiceshy.engine.prepare import Fact, read
from twiceshy.projections.batch import Prepared
from twiceshy.projections.registry import registry_with
from twiceshy.schemas.storage import Entry

# Batches that are read ahead of the fold. A log with no more than these is done before a helper could start.
_AHEAD = 10
# Folding takes about as long as preparing, so more would only wait for it.
_MAX_HELPERS = 2
_LENGTH_BYTES = 8


def prepared(
    batches: Iterable[list[Entry]], grouping: Grouping, *, alone: bool = False
) -> Generator[tuple[list[Entry], list[Prepared]], None, None]:
    """Each batch with its facts. Close it to end the helpers."""
    unread, spare = iter(batches), 0 if alone else spare_cores()
    jobs = deque(map(_Job, islice(unread, _AHEAD if spare else 0)))
    if len(jobs) < _AHEAD:
        for entries in chain((job.entries for job in jobs), unread):
            yield entries, _prepare(entries, grouping)
        return
    helpers = _Helpers(grouping, min(spare, _MAX_HELPERS))
    try:
        for job in jobs:
            helpers.offer(job)
        while jobs:
            job = jobs.popleft()
            for entries in islice(unread, 1):
                jobs.append(helpers.offer(_Job(entries)))
            # Rather than wait for a helper, do what it would come to last.
            for other in (job, *reversed(jobs)):
                if job.is_ready:
                    break
                other.take_back(grouping)
            yield job.entries, job.result(grouping)
    finally:
        helpers.close()


def spare_cores() -> int:
    if getattr(sys, "frozen", False) or not sys.executable:
        return 0
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1) - 1


class _Job:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.sent: Future[bytes | None] = Future()
        self._facts: list[Prepared] | None = None

    @property
    def is_ready(self) -> bool:
        return self.sent.done()

    def take_back(self, grouping: Grouping) -> None:
        if self._facts is None and self.sent.cancel():
            self._facts = _prepare(self.entries, grouping)

    def result(self, grouping: Grouping) -> list[Prepared]:
        if self._facts is not None:
            return self._facts
        reply = self.sent.result()
        return pickle.loads(reply) if reply else _prepare(self.entries, grouping)


class _Helpers:
    """Each has a thread here, which only waits for it."""

    def __init__(self, grouping: Grouping, count: int) -> None:
        self._grouping = pickle.dumps(grouping)
        self._own = threading.local()
        self._processes: list[Popen[bytes]] = []
        self._channels: list[socket.socket] = []
        self._threads = ThreadPoolExecutor(count, "twiceshy-prepare", self._greet)
        with suppress(OSError):
            for _ in range(count):
                self._start()
        self._unclaimed = list(self._channels)

    def offer(self, job: _Job) -> _Job:
        job.sent = self._threads.submit(self._ask, pickle.dumps(job.entries))
        return job

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
        self._threads.shutdown(cancel_futures=True)
        for channel in self._channels:
            channel.close()

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        self._channels.append(ours)
        ours.settimeout(None)
        path = os.pathsep.join((str(Path(__file__).parents[2]), *filter(None, sys.path)))
        command, environment = [sys.executable, "-P", "-m", __name__], os.environ | {"PYTHONPATH": path}
        with theirs:
            process = Popen(command, stdin=theirs.fileno(), stdout=DEVNULL, stderr=DEVNULL, env=environment)
        self._processes.append(process)

    def _greet(self) -> None:
        """Until its helper is up, a thread takes no job."""
        self._own.channel = None
        with suppress(OSError, EOFError, IndexError):
            channel = self._unclaimed.pop()
            # Another release may have been installed since this process started.
            if _receive(channel).decode() == registry_with().layout:
                _send(channel, self._grouping)
                self._own.channel = channel

    def _ask(self, entries: bytes) -> bytes | None:
        if self._own.channel:
            with suppress(OSError, EOFError):
                _send(self._own.channel, entries)
                return _receive(self._own.channel)
        return None


def _prepare(entries: list[Entry], grouping: Grouping) -> list[Prepared]:
    return [read(entry, grouping) for entry in entries]


def _send(channel: socket.socket, message: bytes) -> None:
    channel.sendall(len(message).to_bytes(_LENGTH_BYTES) + message)


def _receive(channel: socket.socket) -> bytes:
    # In one call, since each return to Python waits for the folding thread to give up the interpreter's lock.
    length = int.from_bytes(channel.recv(_LENGTH_BYTES, socket.MSG_WAITALL))
    message = channel.recv(length, socket.MSG_WAITALL) if length else b""
    if not length or len(message) < length:
        raise EOFError
    return message


def _help(channel: socket.socket) -> None:
    registry = registry_with()
    preparations = [work for projection in registry.projections for work in projection.preparations]
    _send(channel, registry.layout.encode())
    grouping = pickle.loads(_receive(channel))
    gc.freeze()
    gc.set_threshold(100_000)
    while True:
        facts = _prepare(pickle.loads(_receive(channel)), grouping)
        for fact in facts:
            if isinstance(fact, Fact) and fact.outcome:
                for work in preparations:
                    work(fact)
        _send(channel, pickle.dumps(facts, pickle.HIGHEST_PROTOCOL))


if __name__ == "__main__":
    _help(socket.socket(fileno=sys.stdin.fileno()))
