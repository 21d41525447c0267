"""Filling a new generation beside the live one, and switching to it. Any process can carry on another's rebuild."""

import time
from itertools import chain, pairwise

from twiceshy.consumers.anchoring import append_anchors
from twiceshy.consumers.cursor import Cursor, seed
from twiceshy.consumers.replay import CACHE_BYTES, Progress, batches, gather_grouping
from twiceshy.projections import batch
from twiceshy.projections.facts import Fact
from twiceshy.projections.grouping import Grouping
from twiceshy.schemas.errors import StoreError
from twiceshy.store.generations import Generations, version_of
from twiceshy.store.log import Log


def require_own_or_older(name: str | None) -> None:
    if name and version_of(name) > batch.VERSION:
        raise StoreError("A newer twiceshy made this namespace's views. Upgrade this one to read them.")


class Rebuild:
    def __init__(
        self, log: Log, generations: Generations, deadline: float | None = None, progress: Progress | None = None
    ) -> None:
        self._log, self._generations, self._deadline, self._progress = log, generations, deadline, progress

    def from_scratch(self) -> None:
        """Trusts nothing but the log, so it also drops a rebuild that is under way."""
        live, _ = self._generations.names()
        require_own_or_older(live)
        self._anchor_if_outdated(live)
        started = None
        while started is None:
            live, following = self._generations.names()
            started = self._begin(following, gather_grouping(self._log, {}))
        self.replace(live, None)

    def replace(self, live: str | None, blocked: Cursor | None) -> bool:
        """Work towards replacing the generation `live`, whose cursor met a regrouping. False at the deadline."""
        while True:
            current, following = self._generations.names()
            if current != live:
                return True
            require_own_or_older(following)
            is_own = following is not None and version_of(following) == batch.VERSION
            cursor = Cursor.open(self._generations.open(following), CACHE_BYTES) if following and is_own else None
            if cursor is None:
                self._anchor_if_outdated(live)
                self._begin(following, self._regrouped(blocked) if blocked else Grouping())
                continue
            try:
                # The second pass takes in what arrived during the first, which leaves readers little to wait for.
                if self._fill(cursor) and self._fill(cursor):
                    self._generations.switch(live, cursor.generation.name)
                    continue
            except batch.Regrouped:
                self._begin(following, self._regrouped(cursor))
            if self._is_late():
                return False

    def _fill(self, cursor: Cursor) -> bool:
        facts: list[Fact | batch.Unreadable] = []
        for entries, following in pairwise(chain(batches(self._log, cursor.position, self._log.tail()), [[]])):
            if not cursor.step(entries, facts, wait=False):
                return False
            # The next batch is fingerprinted while the server is busy with this one's commit.
            facts = [batch.read(entry, cursor.grouping) for entry in following]
            if not cursor.confirm() or self._is_late():
                return False
            if self._progress:
                self._progress(cursor.views.head.folded)
        return True

    def _begin(self, replacing: str | None, grouping: Grouping) -> str | None:
        return self._generations.begin("next", replacing, batch.VERSION, seed(grouping))

    def _regrouped(self, cursor: Cursor) -> Grouping:
        return gather_grouping(self._log, cursor.grouping.decisions, cursor.position, self._log.tail())

    def _anchor_if_outdated(self, live: str | None) -> None:
        if live and version_of(live)[1:] != batch.VERSION[1:]:
            append_anchors(self._log, self._generations.open(live))

    def _is_late(self) -> bool:
        return self._deadline is not None and time.monotonic() > self._deadline
