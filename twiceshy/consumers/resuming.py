"""A replay that starts from the latest snapshot that fits its time, and leaves new ones where it had to go far."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from twiceshy.consumers.cutoff import EARLIEST, LATEST, times_of, times_of_entry
from twiceshy.consumers.replay import Replay, Stretch
from twiceshy.engine.grouping import Grouping
from twiceshy.engine.head import HEAD_KEY, Head
from twiceshy.engine.in_memory import InMemorySource
from twiceshy.engine.registry import Registry
from twiceshy.engine.views import Views
from twiceshy.projections.batch import Prepared
from twiceshy.schemas.errors import StoreError
from twiceshy.schemas.storage import START, Changes, Entry
from twiceshy.schemas.times import order
from twiceshy.store.diagnostics import logger
from twiceshy.store.log import Log
from twiceshy.store.snapshot_file import Contents, Delta, Draft, Mark, SnapshotSource
from twiceshy.store.snapshots import FILE_ERRORS, Snapshots

# A shorter log is replayed in a moment.
LONG_LOG = 5000
# From one snapshot to the next is a fiftieth of the log, or a sixteenth of what has come since if that is more.
_PARTS_OF_LOG, _PARTS_OF_AGE = 50, 16
# The views of so many entries take about 100 MB.
_MOST_IN_MEMORY = 20_000


def spacing(total: int, age: int = 0) -> int:
    return max(1, total // _PARTS_OF_LOG, age // _PARTS_OF_AGE)


class ResumedReplay(Replay):
    """Its views are those of a plain `Replay`, byte for byte. `total` is how many entries the log has."""

    def __init__(self, log: Log, registry: Registry, total: int, at: int | None, known_at: int | None) -> None:
        log.require_complete()
        self._stream, self._layout, self._total = log, registry.layout, total
        self._draft: Draft | None = None
        super().__init__(log, at=at, known_at=known_at, registry=registry)

    @property
    def is_intact(self) -> bool:
        return super().is_intact and (self._base is None or self._base.is_intact)

    def restart(self, grouping: Grouping | None = None) -> None:
        """With no grouping given, it takes a snapshot's. The fold will tell if that lacks a decision."""
        self._publish()
        super().restart(grouping)
        self._snapshots = Snapshots(self._stream, self._layout)
        self._base: SnapshotSource | None = None
        self._marks: list[Mark] = []
        self._delta: Delta | None = Delta()
        self._due: dict[str, Mark] = {}
        self._resume(grouping)

    def advance(self, until: str | None = None) -> None:
        try:
            super().advance(until)
        except Exception:
            # What was folded before it had to stop is still right, and the next try goes on from there.
            with suppress(StoreError):
                self._publish()
            raise
        else:
            self._publish()
        finally:
            self._stop_recording()

    def _resume(self, grouping: Grouping | None) -> None:
        fitting = [
            (path, contents, marks)
            for path, contents in self._snapshots.contents().items()
            if grouping in (None, contents.grouping) and (marks := self._up_to_last_fit(contents.marks))
        ]
        fitting.sort(key=lambda found: (len(found[1].grouping.decisions), found[2][-1].folded), reverse=True)
        for path, contents, marks in fitting:
            if base := self._snapshots.open(path, marks[-1]):
                self._base, self._marks, self.grouping = base, marks, contents.grouping
                self.read = marks[-1].read
                self.views = Views(base, msgspec.json.decode(base.load([HEAD_KEY])[0] or b"", type=Head))
                return

    def _up_to_last_fit(self, marks: list[Mark]) -> list[Mark]:
        return marks[: max((place for place, mark in enumerate(marks, 1) if self._fits(mark)), default=0)]

    def _fits(self, mark: Mark) -> bool:
        return self.cutoff.keeps(mark.first_at, mark.arrived) and self.cutoff.at <= mark.last_at

    def _next_due(self, mark: Mark) -> int:
        return mark.folded + spacing(self._total, self._total - mark.read)

    def _stretches(self, until: str | None) -> Iterator[Stretch]:
        """One ends wherever a snapshot is due. Only a replay that has not yet moved can leave any."""
        if self._delta is None:
            yield from super()._stretches(until)
            return
        start = self._marks[-1] if self._marks else Mark(START, 0, 0, EARLIEST, LATEST, EARLIEST)
        read, folded, last_at, due = start.read, start.folded, start.last_at, self._next_due(start)
        # A decision regroups all that came before it, so no snapshot with it fits an earlier time.
        decided = [times_of(*decision) for decision in self.grouping.decisions.items()]
        first_at, known_at = map(max, zip((start.first_at, start.arrived), *decided, strict=True))
        for entries in self._batches(until):
            kept: list[Entry] = []
            for entry in entries:
                read, (date, arrived) = read + 1, times_of_entry(entry)
                if not self.cutoff.keeps(date, arrived):
                    last_at = min(last_at, date - 1 if date > self.cutoff.at else EARLIEST)
                    continue
                kept.append(entry)
                folded, first_at, known_at = folded + 1, max(first_at, date), max(known_at, arrived)
                if folded == due:
                    mark = self._due[entry[0]] = Mark(entry[0], read, folded, first_at, last_at, known_at)
                    yield Stretch(kept, mark.position, read)
                    kept, due = [], self._next_due(mark)
            yield Stretch(kept, entries[-1][0], read)

    def _fold(self, stretch: Stretch, facts: list[Prepared]) -> None:
        super()._fold(stretch, facts)
        if mark := self._due.pop(stretch.position, None):
            self._record(mark)

    def _commit(self, changes: Changes) -> None:
        (self._base or self.source).commit(changes)
        if self._delta:
            self._delta.commit(changes)

    def _record(self, mark: Mark) -> None:
        with self._writing():
            if self._delta and (draft := self._draft or self._snapshots.draft(self._base)):
                self._draft = draft
                draft.add(mark, self._delta)
                self._marks.append(mark)
                self._delta = Delta()

    def _publish(self) -> None:
        if self._draft is None:
            return
        latest = max([self._marks[-1].position, *self.grouping.decisions], key=order)
        with self._writing():
            contents = Contents(self.grouping, self._thinned(), self._snapshots.seal(latest))
            self._snapshots.publish(self._draft, contents, self._outdone())
        self._stop_recording()

    def _thinned(self) -> list[Mark]:
        kept = self._marks[:1]
        for mark, following in zip(self._marks[1:], [*self._marks[2:], None], strict=False):
            if following is None or following.folded > self._next_due(kept[-1]):
                kept.append(mark)
        return kept

    def _outdone(self) -> list[Path]:
        """The files that end at a place which this replay has passed with the same views."""
        return [
            path
            for path, other in self._snapshots.contents().items()
            if other.grouping == self.grouping
            and self._fits(other.marks[-1])
            and other.marks[-1].read <= self._marks[-1].read
        ]

    def _stop_recording(self) -> None:
        draft, self._draft, self._delta = self._draft, None, None
        if draft:
            with suppress(OSError):
                draft.discard()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A full disk or a home that may not be written costs the snapshots, and never the answer."""
        try:
            yield
        except BaseException as error:
            self._stop_recording()
            if not isinstance(error, FILE_ERRORS):
                raise
            logger().warning("snapshot_not_saved", namespace=self._stream.keys.namespace, reason=str(error))


class RecordingReplay(ResumedReplay):
    """For its snapshots alone. It lets go of what it has written and reads that back, so it needs little memory."""

    def _record(self, mark: Mark) -> None:
        super()._record(mark)
        if self._draft is None:
            raise StoreError("The snapshots cannot be written, or the history has changed.")
        # A source takes its file for unchanging, so one that reads the draft must be opened again after each write.
        reads_draft = self._base and self._base.path == self._draft.path
        if reads_draft or mark.folded - (self._base.mark.folded if self._base else 0) >= _MOST_IN_MEMORY:
            self._base, self.source = SnapshotSource(self._draft.path, mark), InMemorySource()
            self.views = Views(self._base, self.views.head)
