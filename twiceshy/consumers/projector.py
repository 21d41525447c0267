"""Brings a namespace's live views up to the end of its log. Workers and callers run this same step."""

import time
from collections.abc import Sequence

from twiceshy.consumers.cursor import Cursor, seed
from twiceshy.consumers.rebuild import Rebuild, require_own_or_older
from twiceshy.consumers.replay import Progress
from twiceshy.projections import batch
from twiceshy.projections.facts import Fact, dated
from twiceshy.projections.grouping import Grouping
from twiceshy.projections.in_memory import InMemorySource
from twiceshy.projections.views import Views, Wanted
from twiceshy.schemas.errors import StoreRefused
from twiceshy.schemas.storage import START, Entry
from twiceshy.schemas.times import order
from twiceshy.store.generations import Generations, Look, version_of
from twiceshy.store.keys import Keys
from twiceshy.store.link import Link
from twiceshy.store.log import Log

# How long a caller waits for a worker that makes no progress before it does the work itself.
_PATIENCE = 0.25
_NO_GROUPING = Grouping()


class Projector:
    """Not thread-safe."""

    def __init__(self, link: Link, namespace: str, *, is_worker: bool = False, cache_bytes: int = 8 << 20) -> None:
        self.keys = Keys(namespace)
        self.log = Log(link, self.keys)
        self.generations = Generations(link, self.keys)
        self.cursor: Cursor | None = None
        self._is_worker = is_worker
        self._cache_bytes = cache_bytes
        self._may_commit = True
        self._expected: tuple[bytes, Fact, Grouping] | None = None

    @property
    def views(self) -> Views:
        return self.cursor.views if self.cursor else Views(InMemorySource())

    @property
    def grouping(self) -> Grouping:
        return self.cursor.grouping if self.cursor else _NO_GROUPING

    def expect(self, raw: bytes, fact: Fact, grouping: Grouping) -> None:
        """Offer the reading of an entry that is about to be appended, so that it is not fingerprinted twice."""
        self._expected = raw, fact, grouping

    def look(self, wanted: Sequence[Wanted] = (), appending: Sequence[bytes] = ()) -> Look | None:
        """Append, take the stored checkpoint and prefetch documents, in one round trip.

        It raises only if the append failed, and gives None if it is worth looking again.
        """
        cursor = self.cursor
        unread = cursor.views.unread(wanted) if cursor and wanted else []
        era = cursor.views.head.era if cursor else 0
        look = self.generations.look(
            cursor.generation.name if cursor else "",
            cursor.views.keys(unread) if cursor and unread else (),
            leave_to_worker=not self._is_worker,
            after=self.log.appending(appending),
        )
        if look and look.head and cursor:
            cursor.move_to(look.head)
            if unread and cursor.views.head.era == era:
                cursor.views.fill(unread, look.docs)
            return look
        if look is None or appending:
            return None
        require_own_or_older(look.live)
        is_own = look.live is not None and version_of(look.live) == batch.VERSION
        self.cursor = Cursor.open(self.generations.open(look.live), self._cache_bytes) if look.live and is_own else None
        return None if self.cursor else look

    def settle(self, wanted: Sequence[Wanted] = ()) -> Look:
        """Take the live views as they stand, folding nothing."""
        while (look := self.look(wanted)) is None:
            pass
        return look

    def catch_up(
        self,
        look: Look | None = None,
        wanted: Sequence[Wanted] = (),
        deadline: float | None = None,
        progress: Progress | None = None,
    ) -> bool:
        """Says whether the views hold all that was appended before the call."""
        look = look or self.settle(wanted)
        target, waiting = look.tail, None
        while True:
            position = self.cursor.position if self.cursor else START
            if position == target or (order(position) > order(target) and order(look.tail) >= order(position)):
                return True
            now = time.monotonic()
            if deadline is not None and now > deadline:
                return False
            if progress and self.cursor:
                progress(self.cursor.views.head.folded)
            if look.has_worker and not self._is_worker and not self._is_own_turn(look):
                if waiting is None or waiting[0] != position:
                    waiting = position, now
                waited = now - waiting[1]
                if waited < _PATIENCE or (deadline is not None and (look.next or not self._may_commit)):
                    time.sleep(min(0.02, 0.0002 + waited / 4))
                    look = self.settle(wanted)
                    continue
            try:
                if not self._advance(look, deadline, progress):
                    self.cursor = None
                elif self.cursor and self.cursor.position == target:
                    return True
            except StoreRefused:
                self._may_commit = False
                if not look.has_worker or deadline is None:
                    return False
            look = self.settle(wanted)

    def offer(self, after: str, entries: Sequence[Entry]) -> bool:
        """Fold entries that a subscriber read after a position. False if they were not the next ones after all."""
        try:
            return self.cursor is not None and self.cursor.position == after and self.cursor.step(entries)
        except batch.Regrouped:
            return False

    def _is_own_turn(self, look: Look) -> bool:
        """Only the caller's own entry waits. It has read that already, so it is done before a worker would wake."""
        is_own = len(look.pending) == 1 and self._expected is not None and self._expected[0] == look.pending[0][1]
        return is_own and self._may_commit and not look.next

    def _advance(self, look: Look, deadline: float | None, progress: Progress | None) -> bool:
        cursor = self.cursor
        if cursor is None and (look.live is None or version_of(look.live) == batch.VERSION):
            self.generations.begin("live", look.live, batch.VERSION, seed(_NO_GROUPING))
            return False
        if cursor is not None:
            try:
                reaches_tail = look.pending and look.pending[-1][0] == look.tail
                entries = look.pending if reaches_tail else self.log.read(cursor.position)
                return cursor.step(entries, [self._read(entry, cursor.grouping) for entry in entries])
            except batch.Regrouped:
                pass
        Rebuild(self.log, self.generations, deadline, progress).replace(look.live, cursor)
        return False

    def _read(self, entry: Entry, grouping: Grouping) -> Fact | batch.Unreadable:
        expected = self._expected
        if expected and expected[0] == entry[1] and expected[2] is grouping:
            event = expected[1].event
            return Fact(entry[0], dated(entry[0], event), event, expected[1].sighting)
        return batch.read(entry, grouping)
