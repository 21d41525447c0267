"""Generations of views in Redis. Each is one hash of documents and one sorted set of index entries."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from math import inf
from typing import Literal, NamedTuple

from twiceshy.schemas.errors import StoreError
from twiceshy.schemas.storage import Changes, Entry, Found, Scan
from twiceshy.schemas.times import order
from twiceshy.store import scripts
from twiceshy.store.keys import Keys
from twiceshy.store.link import Argument, Command, Link

POSITION_KEY = "position"
_CHUNK = 5000
_FAR_SECONDS = 0.001
# No index holds more. Redis refuses a number past 64 bits, and one of thousands of digits crashes hiredis.
_MOST_ROWS = 2**32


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
        self._quickest_load = inf

    @property
    def is_far(self) -> bool:
        """Whether a round trip costs more than folding a few events."""
        return self._quickest_load > _FAR_SECONDS

    def load(self, keys: Sequence[str]) -> list[bytes | None]:
        chunks = [("HMGET", self._docs, *keys[first : first + _CHUNK]) for first in range(0, len(keys), _CHUNK)]
        started, replies = time.monotonic(), self._link.send(chunks)
        if chunks:
            self._quickest_load = min(self._quickest_load, time.monotonic() - started)
        return list(chain.from_iterable(replies))

    def scan(self, scans: Sequence[Scan]) -> list[Found]:
        arguments: list[Argument] = []
        for scan in scans:
            offset, limit = min(scan.offset, _MOST_ROWS), min(scan.limit, _MOST_ROWS)
            arguments += (scan.prefix, offset, limit or -1, "1" if scan.reverse else "0")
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
    """The live generation of one layout, and the next one while it is being built. Other layouts have their own."""

    def __init__(self, link: Link, keys: Keys, layout: str = "") -> None:
        self._link, self._keys, self.layout = link, keys, layout
        self.slots = {"live": f"live:{layout}", "next": f"next:{layout}"}

    def open(self, name: str) -> Generation:
        return Generation(self._link, self._keys, name)

    def look(
        self, live: str, docs: Sequence[str], *, leave_to_worker: bool, after: Sequence[Command] = ()
    ) -> Look | None:
        """None if the commands were carried out but the look failed."""
        keys = self._keys
        script_keys = (keys.views, keys.events, keys.lease, keys.docs(live))
        reply = self._link.run_after(
            after, scripts.LOOK, script_keys, (live, "01"[leave_to_worker], self.layout, *docs)
        )[-1]
        if isinstance(reply, StoreError):
            return None
        name, following, head, tail, worker, flat, values = reply
        pending = list(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
        return Look(
            name and name.decode(), following and following.decode(), head, tail.decode(), worker, pending, values
        )

    def names(self) -> tuple[str | None, str | None]:
        stored = self.stored()
        return stored.get(self.slots["live"]), stored.get(self.slots["next"])

    def stored(self) -> dict[str, str]:
        """Every layout's generations, by slot. The first release's slots are plain `live` and `next`."""
        with self._link.client() as client:
            fields = client.hgetall(self._keys.views) if client.type(self._keys.views) == b"hash" else {}
        return {
            slot.decode(errors="replace"): name.decode(errors="replace")
            for slot, name in fields.items()
            if slot.startswith((b"live", b"next"))
        }

    def others(self) -> list[str]:
        """The live generations of other layouts, those that have come furthest first."""
        found = [
            (order(at), fingerprint_version(name), name)
            for name, at in self.checkpoints(without=self.slots["live"]).items()
        ]
        return [name for *_, name in sorted(found, reverse=True)]

    def checkpoints(self, without: str = "") -> dict[str, str]:
        """Where the live generation of each layout stands, by its name. `without` is a slot to leave out."""
        names = [name for slot, name in self.stored().items() if slot.startswith("live") and slot != without]
        positions = self._link.send([("HGET", self._keys.docs(name), POSITION_KEY) for name in names])
        return {name: at.decode() for name, at in zip(names, positions, strict=True) if at}

    def begin(self, slot: Literal["live", "next"], replacing: str | None, docs: dict[str, bytes]) -> str | None:
        """Start a generation with these documents. Gives its name, or None if someone else changed the slot first."""
        keys, name, old = self._keys, f"{self.layout}-{os.urandom(4).hex()}", replacing or ""
        script_keys = (keys.views, keys.docs(name), keys.docs(old), keys.index(old))
        arguments = (self.slots[slot], old, name, *chain.from_iterable(docs.items()))
        return name if self._link.run(scripts.BEGIN, script_keys, arguments) else None  # type: ignore[arg-type]

    def switch(self, live: str | None, following: str) -> bool:
        keys, old = self._keys, live or ""
        script_keys = (keys.views, keys.docs(old), keys.index(old))
        return bool(self._link.run(scripts.SWITCH, script_keys, (old, following, *self.slots.values())))

    def abandon(self) -> None:
        """Drop the generation that is being built."""
        if following := self.names()[1]:
            self._drop(self.slots["next"], following, 0)

    def expire_others(self, idle_seconds: int) -> bool:
        """Drop the views of other layouts that nobody has folded for so long, or all of them for 0. Were there any?"""
        stored = self.stored()
        others = {slot: name for slot, name in stored.items() if slot not in self.slots.values()}
        dropped = [
            slot for slot, name in others.items() if slot.startswith("live") and self._drop(slot, name, idle_seconds)
        ]
        for slot, name in others.items():
            # A generation that is being built is far behind by nature, so it goes only once its layout is unused.
            live = slot.replace("next", "live")
            if slot != live and (
                live in dropped or not idle_seconds or not (live in stored or self._is_building(name))
            ):
                dropped += [slot] * self._drop(slot, name, idle_seconds)
        return bool(dropped)

    def _is_building(self, name: str) -> bool:
        return bool(self._link.send([("EXISTS", self._keys.in_progress(name.partition("-")[0]))])[0])

    def _drop(self, slot: str, name: str, idle_seconds: int) -> bool:
        keys = self._keys
        script_keys = (keys.views, keys.docs(name), keys.index(name), keys.events)
        return bool(self._link.run(scripts.DROP, script_keys, (slot, name, idle_seconds)))


def fingerprint_version(name: str) -> int:
    """Of a layout, or of a generation."""
    version = name.partition("-")[0].rpartition(".")[2]
    return int(version) if version.isdecimal() else 0
