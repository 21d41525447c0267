"""The views as folds and queries see them: typed reads through a cache, and writes that gather into one commit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import msgspec

from twiceshy.projections.tables import Doc, Index, Table
from twiceshy.schemas.errors import ViewsDamaged
from twiceshy.schemas.policy import Policy
from twiceshy.schemas.storage import START, Changes, Entry, Found, Scan, Source
from twiceshy.schemas.times import DAY

T = TypeVar("T")
Wanted: TypeAlias = tuple[Table[Any], str]

HEAD_KEY = "head"
_ENCODE = msgspec.json.Encoder().encode
_UNREAD: Any = object()
_OVERHEAD_BYTES = 200


class Head(Doc, frozen=True):
    """How far the views have come, and the little state that every fold and query needs."""

    position: str = START
    applied: int = 0
    duplicates: int = 0
    dead_letters: int = 0
    era: int = 0
    policy: Policy = Policy()
    half_life_since: int = 0
    half_lives_before: float = 0.0
    holdout_since: int = 0

    def advanced(self, position: str, applied: int, duplicates: int, dead_letters: int) -> "Head":
        return msgspec.structs.replace(
            self,
            position=position,
            applied=self.applied + applied,
            duplicates=self.duplicates + duplicates,
            dead_letters=self.dead_letters + dead_letters,
        )

    @property
    def folded(self) -> int:
        return self.applied + self.duplicates + self.dead_letters

    def half_lives(self, at: int) -> float:
        """Time counted in half-lives. Ranks built on it never need ageing, since all would decay alike."""
        return self.half_lives_before + (at - self.half_life_since) / (self.policy.half_life_days * DAY)


class Views:
    def __init__(self, source: Source, head: Head | None = None) -> None:
        self.source = source
        self.head = head or Head()
        self.weight = 0
        self._docs: defaultdict[Table[Any], dict[str, Any]] = defaultdict(dict)
        self._writes: list[tuple[Table[Any], str, Any]] = []
        self._notices: list[Entry] = []

    @property
    def policy(self) -> Policy:
        return self.head.policy

    def get(self, table: Table[T], key: str) -> T | None:
        doc: T | None = self._docs[table].get(key, _UNREAD)
        if doc is _UNREAD:
            self.preload([(table, key)])
            doc = self._docs[table][key]
        return doc

    def get_many(self, table: Table[T], keys: Iterable[str]) -> dict[str, T]:
        """The documents that exist, in the order of their keys, for one round trip."""
        keys = list(keys)
        self.preload((table, key) for key in keys)
        docs = self._docs[table]
        return {key: doc for key in keys if (doc := docs[key]) is not None}

    def put(self, table: Table[T], key: str, doc: T | None) -> None:
        """Write a document, or delete it with None."""
        docs = self._docs[table]
        before = docs.get(key, _UNREAD)
        if before is _UNREAD:
            # The old document says which index entries must go.
            before = self.get(table, key) if table.indexes else _UNREAD
        self._writes.append((table, key, before))
        docs[key] = doc

    def add(self, table: Table[T], key: str, doc: T) -> None:
        """Write a document under a key that cannot be taken yet, which saves reading it."""
        self._writes.append((table, key, None))
        self._docs[table][key] = doc

    def notify(self, position: str, notice: msgspec.Struct) -> None:
        self._notices.append((position, _ENCODE(notice)))

    def preload(self, wanted: Iterable[Wanted]) -> None:
        if unread := self.unread(wanted):
            self.fill(unread, self.source.load(self.keys(unread)))

    def unread(self, wanted: Iterable[Wanted]) -> list[Wanted]:
        docs = self._docs
        return [item for item in dict.fromkeys(wanted) if item[1] not in docs[item[0]]]

    def keys(self, wanted: Iterable[Wanted]) -> list[str]:
        era = self.head.era
        return [table.prefix(era) + key for table, key in wanted]

    def fill(self, wanted: Sequence[Wanted], values: Sequence[bytes | None]) -> None:
        docs = self._docs
        self.weight += _OVERHEAD_BYTES * len(wanted) + sum(map(len, filter(None, values)))
        try:
            for (table, key), raw in zip(wanted, values, strict=True):
                docs[table][key] = None if raw is None else table.decode(raw)
        except msgspec.DecodeError as error:
            raise ViewsDamaged(error) from error

    def scan(self, index: Index, prefix: str = "", *, limit: int = 0, offset: int = 0, reverse: bool = False) -> Found:
        return self.source.scan([Scan(index.prefix(self.head.era) + prefix, limit, offset, reverse)])[0]

    def scan_many(self, scans: Iterable[tuple[Index, str, int]], *, reverse: bool = False) -> list[Found]:
        """Several scans, each an index, a prefix and a limit, for one round trip."""
        era = self.head.era
        return self.source.scan([Scan(index.prefix(era) + prefix, limit, 0, reverse) for index, prefix, limit in scans])

    def mark(self) -> tuple[int, int, Head]:
        return len(self._writes), len(self._notices), self.head

    def undo(self, mark: tuple[int, int, Head]) -> None:
        """Take back all that was written since `mark`, so that an event applies whole or not at all."""
        writes, notices, self.head = mark
        for table, key, before in reversed(self._writes[writes:]):
            if before is _UNREAD:
                del self._docs[table][key]
            else:
                self._docs[table][key] = before
        del self._writes[writes:], self._notices[notices:]

    def take_changes(self) -> Changes:
        """What was written since the last call, with the index entries that follow from it."""
        changes = Changes({HEAD_KEY: _ENCODE(self.head)}, notices=self._notices)
        originals: defaultdict[Table[Any], dict[str, Any]] = defaultdict(dict)
        for table, key, before in reversed(self._writes):
            originals[table][key] = before
        for table, befores in originals.items():
            self._collect(table, befores, changes)
        self._writes, self._notices = [], []
        self.weight += _OVERHEAD_BYTES * len(changes.written) + sum(map(len, changes.written.values()))
        return changes

    def drop_cache(self) -> None:
        self._docs.clear()
        self.weight = 0

    def _collect(self, table: Table[Any], befores: dict[str, Any], changes: Changes) -> None:
        docs, prefix, written = self._docs[table], table.prefix(self.head.era), changes.written
        for key in befores:
            if (doc := docs[key]) is None:
                changes.deleted.append(prefix + key)
            else:
                written[prefix + key] = _ENCODE(doc)
        for index, entries, basis in table.indexes:
            added: list[str] = []
            removed: list[str] = []
            for key, before in befores.items():
                doc = docs[key]
                if before is None:
                    added += entries(key, doc) if doc is not None else ()
                elif doc is None:
                    removed += entries(key, before)
                elif basis is None or basis(before) != basis(doc):
                    removed += entries(key, before)
                    added += entries(key, doc)
            start = index.prefix(self.head.era)
            kept = set(added).intersection(removed) if removed else ()
            changes.indexed += [start + entry for entry in added if entry not in kept]
            changes.unindexed += [start + entry for entry in removed if entry not in kept]
