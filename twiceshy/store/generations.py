"""Generations of views in Redis. Each is one hash of documents and one sorted set of index entries."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from twiceshy.schemas.errors import StoreError
from twiceshy.schemas.storage import Changes, Entry, Found, Scan
from twiceshy.schemas.times import order
from twiceshy.store import scripts
from twiceshy.store.keys import Keys
from twiceshy.store.link import Argument, Command, Link

POSITION_KEY = "position"
_CHUNK = 5000


class Look(NamedTuple):
    """One consistent look at a namespace. `head`, `pending` and `docs` are there if the caller named the live views."""

    live: str | None
    next: str | None
    head: bytes | None
    tail: str
    has_worker: bool
    pending: list[Entry]
    docs: list[bytes | None]


class Generation:
    def __init__(self, link: Link, keys: Keys, name: str) -> None:
        self.name = name
        self._link = link
        self._docs, self._index = keys.docs(name), keys.index(name)
        self._commit_keys = (keys.views, self._docs, self._index, keys.notices, keys.events)

    def load(self, keys: Sequence[str]) -> list[bytes | None]:
        chunks = [("HMGET", self._docs, *keys[first : first + _CHUNK]) for first in range(0, len(keys), _CHUNK)]
        return list(chain.from_iterable(self._link.send(chunks)))

    def scan(self, scans: Sequence[Scan]) -> list[Found]:
        arguments: list[Argument] = []
        for scan in scans:
            arguments += (scan.prefix, scan.offset, scan.limit or -1, "1" if scan.reverse else "0")
        reply = self._link.run(scripts.SCAN, (self._index,), arguments) if scans else []
        return [
            Found(joined.decode()[len(scan.prefix) :].split("\0" + scan.prefix) if joined else [], total)
            for scan, total, joined in zip(scans, reply[::2], reply[1::2], strict=True)
        ]

    def commit(self, expected: str, position: str, changes: Changes) -> Callable[[], int]:
        """Send the changes with the checkpoint. The result waits, and gives 0 if the checkpoint had moved."""
        written = (POSITION_KEY, position, *chain.from_iterable(changes.written.items()))
        indexed: list[Argument] = [b"0"] * (2 * len(changes.indexed))
        indexed[1::2] = changes.indexed
        notices = [part for at, raw in changes.notices for part in ("{:020}{:020}".format(*order(at)), raw)]
        lists = (written, changes.deleted, changes.unindexed, indexed, notices)
        arguments = (self.name, expected, *map(len, lists), *chain.from_iterable(lists))
        return self._link.start(scripts.COMMIT, self._commit_keys, arguments)  # type: ignore[arg-type]

    def snapshot(self, keys: Sequence[str], entries: Sequence[str]) -> tuple[str | None, list[bytes | None], list[int]]:
        """The checkpoint, these documents, and whether each of these index entries exists, all at one moment."""
        position, docs, present = self._link.run(
            scripts.SNAPSHOT, (self._docs, self._index), (len(keys), *keys, *entries)
        )
        return position and position.decode(errors="replace"), docs, present

    def all_docs(self) -> Iterator[tuple[str, bytes]]:
        with self._link.client() as client:
            for key, raw in client.hscan_iter(self._docs, count=_CHUNK):
                yield key.decode(errors="replace"), raw

    def all_index_entries(self) -> Iterator[str]:
        with self._link.client() as client:
            for entry, _ in client.zscan_iter(self._index, count=_CHUNK):
                yield entry.decode(errors="replace")


class Generations:
    """The live generation of a namespace, and the next one while it is being built."""

    def __init__(self, link: Link, keys: Keys) -> None:
        self._link = link
        self._keys = keys

    def open(self, name: str) -> Generation:
        return Generation(self._link, self._keys, name)

    def look(
        self, live: str, docs: Sequence[str], *, leave_to_worker: bool, after: Sequence[Command] = ()
    ) -> Look | None:
        """None if the commands were carried out but the look failed."""
        keys = self._keys
        script_keys = (keys.views, keys.events, keys.lease, keys.docs(live))
        reply = self._link.run_after(after, scripts.LOOK, script_keys, (live, "01"[leave_to_worker], *docs))[-1]
        if isinstance(reply, StoreError):
            return None
        name, following, head, tail, worker, flat, values = reply
        pending = list(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
        return Look(
            name and name.decode(), following and following.decode(), head, tail.decode(), worker, pending, values
        )

    def names(self) -> tuple[str | None, str | None]:
        with self._link.client() as client:
            is_hash = client.type(self._keys.views) == b"hash"
            live, following = client.hmget(self._keys.views, "live", "next") if is_hash else (None, None)
        return live and live.decode(errors="replace"), following and following.decode(errors="replace")

    def begin(
        self, slot: Literal["live", "next"], replacing: str | None, version: tuple[int, int], docs: dict[str, bytes]
    ) -> str | None:
        """Start a generation with these documents. Gives its name, or None if someone else changed the slot first."""
        keys, name, old = self._keys, f"{version[0]}.{version[1]}-{os.urandom(4).hex()}", replacing or ""
        script_keys = (keys.views, keys.docs(name), keys.docs(old), keys.index(old))
        arguments = (slot, old, name, *chain.from_iterable(docs.items()))
        return name if self._link.run(scripts.BEGIN, script_keys, arguments) else None  # type: ignore[arg-type]

    def switch(self, live: str | None, following: str) -> bool:
        keys, old = self._keys, live or ""
        return bool(self._link.run(scripts.SWITCH, (keys.views, keys.docs(old), keys.index(old)), (old, following)))


def version_of(name: str) -> tuple[int, ...]:
    """The projection and fingerprint versions that made a generation."""
    return tuple(int(part) if part.isdecimal() else 0 for part in name.partition("-")[0].split("."))
