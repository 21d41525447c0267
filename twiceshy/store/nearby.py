"""The entries on either side of a position, in the stream or the archive."""

from collections.abc import Iterator
from contextlib import suppress

from twiceshy.schemas.errors import HistoryIncomplete
from twiceshy.schemas.storage import Entry
from twiceshy.store.log import Log

_MOST_ENTRIES, _MOST_BYTES = 2000, 8 << 20


def nearby(log: Log, position: str, *, earlier: bool) -> Iterator[Entry]:
    """The nearest first. It reads only as far as it is iterated, and never more than a page can wait for."""
    read = log.read_backwards if earlier else log.read
    entries = size = 0
    # What lies on this side of a gap is still worth showing.
    with suppress(HistoryIncomplete):
        while entries < _MOST_ENTRIES and size < _MOST_BYTES and (batch := read(position)):
            yield from batch
            position, entries, size = batch[-1][0], entries + len(batch), size + sum(len(raw) for _, raw in batch)
