"""Entries that could not be applied, kept with their bytes and the reason."""

from msgspec.structs import replace

from twiceshy.projections.tables import SEP, Doc, Index, Table, sortable
from twiceshy.projections.views import Views
from twiceshy.schemas.clipping import clip
from twiceshy.schemas.limits import MAX_RECORD_BYTES
from twiceshy.schemas.redaction import redact
from twiceshy.schemas.storage import NO_EVENT_FIELD
from twiceshy.schemas.text import one_line
from twiceshy.schemas.times import order


class DeadLetter(Doc, frozen=True):
    """`entry` is redacted and clipped, with bytes that are not UTF-8 as escapes. The stream has the original."""

    entry: str
    reason: str
    retried: bool = False


DEAD_LETTERS = Table("dead", DeadLetter)
# Entries end in the position.
WAITING = Index("dead")


@DEAD_LETTERS.index(WAITING)
def _waiting(position: str, letter: DeadLetter) -> tuple[str, ...]:
    return () if letter.retried else (SEP.join((*map(sortable, order(position)), position)),)


def park(views: Views, position: str, raw: bytes, reason: str) -> None:
    text = raw.removeprefix(NO_EVENT_FIELD)[:MAX_RECORD_BYTES].decode(errors="backslashreplace")
    views.add(DEAD_LETTERS, position, DeadLetter(clip(redact(text)), one_line(redact(reason), 500)))


def mark_retried(views: Views, position: str) -> None:
    if letter := views.get(DEAD_LETTERS, position):
        views.put(DEAD_LETTERS, position, replace(letter, retried=True))
