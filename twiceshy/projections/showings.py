"""What each session was told, and when."""

import hashlib

from twiceshy.projections.tables import SEP, Doc, Index, Table, sortable
from twiceshy.projections.views import Views
from twiceshy.schemas.events import Via


class Told(Doc, frozen=True):
    """When a session first saw this text, and first had it in a hint or warning rather than a line of the block."""

    text_id: str
    at: int
    plainly_at: int | None = None


class Showing(Doc, frozen=True):
    """One `shown` event, with the texts as they stood then, by signature and by pattern."""

    session: str
    at: int
    via: Via
    fixes: dict[str, str]
    rules: dict[str, str]


TOLD = Table("told", Told, resets=True)
SHOWINGS = Table("showing", Showing)
SHOWINGS_BY_SESSION = Index("showings")


@SHOWINGS.index(SHOWINGS_BY_SESSION)
def _by_session(key: str, showing: Showing) -> tuple[str]:
    return (f"{showing.session}{SEP}{sortable(showing.at)}{SEP}{key}",)


def fix_key(session: str, signature: str) -> str:
    return f"{session}{SEP}m{signature}"


def rule_key(session: str, pattern: str) -> str:
    return f"{session}{SEP}r{pattern}"


def tell(views: Views, key: str, text_id: str, at: int, via: Via) -> None:
    told = views.get(TOLD, key)
    if is_news(told, text_id, via):
        first = told.at if told and told.text_id == text_id else at
        views.put(TOLD, key, Told(text_id, first, None if via == "block" else at))


def is_news(told: Told | None, text_id: str, via: Via) -> bool:
    return told is None or told.text_id != text_id or (via != "block" and told.plainly_at is None)


def is_held_out(session: str | None, pattern: str, share: float) -> bool:
    """Whether the holdout keeps this pattern's rule and fixes from this session. The same on every machine."""
    if not share or not session:
        return False
    return int.from_bytes(hashlib.sha256(f"{pattern}{SEP}{session}".encode()).digest()[:4]) < share * 2**32
