"""A namespace's stream: the only truth."""

from collections.abc import Sequence
from itertools import islice

from twiceshy.schemas.errors import HistoryIncomplete
from twiceshy.schemas.storage import START, Entry, event_bytes
from twiceshy.schemas.times import order
from twiceshy.store.keys import Keys
from twiceshy.store.link import Command, Link

_MAX_BATCH = 2000
_BATCH_BYTES = 1 << 20


class Log:
    def __init__(self, link: Link, keys: Keys) -> None:
        self.link = link
        self.keys = keys
        self._batch = 200

    def appending(self, entries: Sequence[bytes]) -> list[Command]:
        return [("XADD", self.keys.events, "*", "event", entry) for entry in entries]

    def append(self, entries: Sequence[bytes]) -> list[str]:
        """The positions that the entries were given."""
        commands, positions = iter(self.appending(entries)), []
        while chunk := list(islice(commands, 500)):
            positions += [position.decode() for position in self.link.send(chunk)]
        return positions

    def read(self, after: str) -> list[Entry]:
        """The next entries after a position; none at the end of the log. Refuses to skip over trimmed history."""
        entries = self.range(after, self._batch + 1)
        if entries and entries[0][0] == after:
            del entries[0]
        elif after == START or not entries or order(self.range(START, 1)[0][0]) > order(after):
            entries = self._read_before_stream(after) or entries
        if entries:
            # Batches of about the same size in bytes bound both memory and the time that a commit blocks the server.
            average = sum(len(raw) for _, raw in entries) // len(entries)
            self._batch = max(16, min(_MAX_BATCH, _BATCH_BYTES // max(average, 1)))
        return entries

    def get(self, position: str) -> bytes | None:
        entries = self.range(position, 1, position) if max(order(position)) < 1 << 64 else []
        return entries[0][1] if entries else None

    def range(self, first: str, count: int, last: str = "+") -> list[Entry]:
        """Entries of the stream itself, with no check for gaps."""
        with self.link.client() as client:
            found = client.xrange(self.keys.events, first, last, count)
        return [(position.decode(), event_bytes(fields)) for position, fields in found]

    def tail(self) -> str:
        with self.link.client() as client:
            last = client.xrevrange(self.keys.events, count=1)
        return last[0][0].decode() if last else START

    def counts(self) -> tuple[int, int]:
        """How many entries were ever added, and how many of them are still in the stream."""
        with self.link.client() as client:
            if not client.exists(self.keys.events):
                return 0, 0
            info = client.xinfo_stream(self.keys.events)
        return info["entries-added"], info["length"]

    def _read_before_stream(self, after: str) -> list[Entry]:
        """What follows a position that the stream does not hold. Nothing, if the stream's first entry does."""
        added, present = self.counts()
        if after != START:
            raise HistoryIncomplete(
                f"The views of {self.keys.namespace!r} stand at entry {after}, which is no longer in its stream. "
                "Restore the stream from a backup, or run `twiceshy replay --rebuild` to go on without it."
            )
        if added > present:
            raise HistoryIncomplete(
                f"{added - present:,} entries were trimmed from the stream of {self.keys.namespace!r}. "
                "Restore them from a backup."
            )
        return []
