"""A generation of views held in this process, for replays and tests."""

from bisect import bisect_left
from collections.abc import Sequence

from twiceshy.schemas.storage import Changes, Found, Scan


class InMemorySource:
    def __init__(self) -> None:
        self.docs: dict[str, bytes] = {}
        self.index: set[str] = set()
        self._sorted: list[str] | None = None

    def commit(self, changes: Changes) -> None:
        self.docs.update(changes.written)
        for key in changes.deleted:
            self.docs.pop(key, None)
        self.index.difference_update(changes.unindexed)
        self.index.update(changes.indexed)
        if changes.indexed or changes.unindexed:
            self._sorted = None

    def load(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(map(self.docs.get, keys))

    def scan(self, scans: Sequence[Scan]) -> list[Found]:
        if self._sorted is None:
            self._sorted = sorted(self.index)
        return [_scan(self._sorted, scan) for scan in scans]


def _scan(entries: list[str], scan: Scan) -> Found:
    first = bisect_left(entries, scan.prefix)
    matches = range(first, bisect_left(entries, scan.prefix + "\U0010ffff", first))
    page = (matches[::-1] if scan.reverse else matches)[scan.offset :][: scan.limit or None]
    return Found([entries[place][len(scan.prefix) :] for place in page], len(matches))
