"""Read a transcript while its agent is still writing it."""

from math import inf
from pathlib import Path

from twiceshy.producers.corrections import Classifier, is_correction
from twiceshy.producers.importers.formats import Reader, format_of
from twiceshy.producers.importers.imported import Imported, Record, Source
from twiceshy.producers.importers.json_records import bounded_lines, is_filler, parse_line


class TranscriptFollower:
    """Gives the events that a Claude Code or Codex transcript has gained, with the ids that an import gives them.

    Keep one for each transcript. To go on after a restart, pass the `offset` that the last one reached: the lines
    before it are read once more, for the calls that are still open, and give no events.
    """

    def __init__(self, path: Path, offset: int = 0, *, classifier: Classifier = is_correction) -> None:
        self.path = path
        self.behind = False
        self._classifier = classifier
        self._start_over(offset)

    def read_new(self, most_bytes: float = inf, *, turn_ended: bool = False) -> Imported:
        """A last line with no line break is left for the next call. So is a file that does not exist yet.

        It stops at the first line to end past `most_bytes`, and `behind` then says that there may be more.
        With `turn_ended`, the agent's last text is its answer although no later line says so yet.
        """
        self.behind = False
        if self.path.is_file():
            if self.path.stat().st_size < self.offset:
                self._start_over(0)
            self._read_lines(self._position + most_bytes)
        if turn_ended and self._reader and not self.behind:
            self._reader.finish()
        found = Imported(self._source.events, self._source.problems)
        self._source.events, self._source.problems = [], []
        return found

    def _start_over(self, offset: int) -> None:
        self.offset = offset
        self._position = self._line = 0
        self._source = Source(self.path, self._classifier)
        self._reader: Reader | None = None

    def _read_lines(self, end: float) -> None:
        with self.path.open("rb") as stream:
            stream.seek(self._position)
            for line in bounded_lines(stream):
                if line is not None and not line.endswith(b"\n"):
                    break
                self._line, self._position = self._line + 1, stream.tell()
                if not is_filler(line):
                    with self._source.at(self._line):
                        self._take(Record(self._line, parse_line(line)))
                if self._position <= self.offset:
                    self._source.events, self._source.problems = [], []
                if self._position > end:
                    self.behind = True
                    break
        self.offset = max(self.offset, self._position)

    def _take(self, record: Record) -> None:
        if self._reader is None and (known := format_of(record.value)):
            self._reader = known.reader(self._source)
        if self._reader:
            self._reader.read(record)
