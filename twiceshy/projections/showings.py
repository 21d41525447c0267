"""What each session was told, and when."""

import hashlib
from base64 import b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, TypeVar
from zlib import crc32

from msgspec import Struct, json

from twiceshy.engine import Doc, Projection, Table, Tx, Views
from twiceshy.engine.keys import SEP
from twiceshy.engine.prepare import Fact
from twiceshy.engine.views import Wanted
from twiceshy.projections import directives
from twiceshy.projections.derived import FixShown, SessionsExpired
from twiceshy.projections.extinction import PATTERNS
from twiceshy.projections.history import MOMENTS, MomentKey
from twiceshy.projections.lessons import OBSTACLES
from twiceshy.projections.mistakes import MISTAKES, locate
from twiceshy.schemas.events import Shown, Via
from twiceshy.schemas.quoting import quoted
from twiceshy.schemas.text import one_line
from twiceshy.schemas.times import order, to_datetime

T = TypeVar("T")
Kind = Literal["fix", "rule", "lesson", "block"]

# A session that goes on for good would rewrite an ever longer list. What it was told earlier then stays.
_MAX_TOLD = 512


class ToldKey(NamedTuple):
    session: str
    kind: Kind
    name: str


class Told(Doc, frozen=True):
    """When a session first saw this text, and first had it in a hint or warning rather than a line of the block."""

    text_id: str
    at: int
    plainly_at: int | None = None


class Part(Doc, frozen=True):
    """A line that was said, or a fix or rule as it stood then. `text_id` is set if the session counts as told of it."""

    kind: Literal["line", "fix", "rule"]
    name: str
    text: str
    text_id: str | None = None


class Showing(Doc, frozen=True):
    """One `shown` event. `wording` is the digest of its parts."""

    session: str
    at: int
    era: int
    via: Via
    wording: str


class BySession(NamedTuple):
    session: str
    at: int
    position: str


class Telling(Struct, frozen=True):
    """Fixes by signature and rules by pattern, with their texts as they stood then. `lines` are all that it said."""

    position: str
    at: datetime
    via: Via
    fixes: dict[str, str]
    rules: dict[str, str]
    lines: list[str] = []


SHOWN = Projection("showings", core=True)
# It expires with its session, by way of the session's kinds and names. The showings can give it again.
TOLD = SHOWN.table("told", ToldKey, Told, resets=True)
TOLD_TO = SHOWN.table("told-to", str, tuple[tuple[Kind, str], ...], resets=True)
# Most sessions are told much the same, so each part, and each list of parts, is kept once under its digest.
PARTS = SHOWN.table("part", str, Part)
WORDINGS = SHOWN.table("parts", str, tuple[str, ...])
# By position.
SHOWINGS = SHOWN.table("showing", str, Showing)
SHOWINGS_BY_SESSION = SHOWN.index("showings", BySession)


@SHOWINGS.index(SHOWINGS_BY_SESSION)
def _by_session(position: str, showing: Showing) -> tuple[BySession]:
    return (BySession(showing.session, showing.at, position),)


def fix_key(session: str, signature: str) -> ToldKey:
    return ToldKey(session, "fix", signature)


def rule_key(session: str, pattern: str) -> ToldKey:
    return ToldKey(session, "rule", pattern)


def lesson_key(session: str, obstacle: str) -> ToldKey:
    return ToldKey(session, "lesson", obstacle)


def block_key(session: str) -> ToldKey:
    return ToldKey(session, "block", "")


def lines_id(lines: Sequence[str]) -> str:
    return f"{crc32(SEP.join(lines).encode()):x}"


@SHOWN.reads(Shown)
def _wanted(_: Fact, event: Shown) -> Iterator[Wanted]:
    yield from ((TOLD, block_key(event.session)), (TOLD_TO, event.session))
    yield from ((MOMENTS, MomentKey(anchor)) for anchor in event.anchors.values())
    for signature in event.signatures:
        yield from ((MISTAKES, signature), (TOLD, fix_key(event.session, signature)))
    for name in event.patterns:
        yield from ((PATTERNS, name), (TOLD, rule_key(event.session, name)))
    for name in event.lessons:
        yield from ((OBSTACLES, name), (TOLD, lesson_key(event.session, name)))


@SHOWN.on(Shown)
def _shown(tx: Tx, event: Shown) -> None:
    at, fix_texts, rule_texts = tx.fact.at, {}, {}
    text_ids: dict[ToldKey, str] = {}
    for named in event.signatures:
        signature = locate(tx, tx.grouping, named, event.anchors.get(named))
        mistake = tx.get(MISTAKES, signature) if signature else None
        if not (signature and mistake and mistake.fix_id):
            continue
        if event.at and mistake.fix and mistake.fix.at > at:
            # It was delivered late, and says nothing about today's fix.
            if former := mistake.fix_at(at):
                fix_texts[signature] = one_line(former.text, 400)
            continue
        text_ids[fix_key(event.session, signature)] = mistake.fix_id
        fix_texts[signature] = one_line(mistake.fix_text or "", 400)
    for named in event.patterns:
        name = locate(tx, tx.grouping, named, event.anchors.get(named)) or named
        pattern = tx.get(PATTERNS, name)
        if pattern and pattern.advice:
            text_ids[rule_key(event.session, name)] = pattern.advice_id
            rule_texts[name] = pattern.advice
    for name, obstacle in tx.get_many(OBSTACLES, event.lessons).items():
        if obstacle.advice:
            text_ids[lesson_key(event.session, name)] = obstacle.advice.lesson
            if name not in rule_texts:
                signature = obstacle.signatures[0]
                fix_texts[name if signature in fix_texts else signature] = obstacle.advice.text
    lines = event.lines
    if lines and event.via == "block":
        text_ids[block_key(event.session)] = lines_id(lines)
    for name, words in tx.get_many(directives.BY_ID, event.quotes).items():
        lines = [line.replace(f"{{{name}}}", quoted(words.text, directives.MAX_TEXT)) for line in lines]
    _tell(tx, event, text_ids)
    for key in text_ids:
        if key.kind == "fix":
            tx.emit(FixShown(key.name, event.session))
    parts = [Part("line", "", line) for line in lines]
    parts += [Part("fix", name, text, text_ids.get(fix_key(event.session, name))) for name, text in fix_texts.items()]
    parts += [Part("rule", name, text, text_ids[rule_key(event.session, name)]) for name, text in rule_texts.items()]
    wording = _kept_once(tx, WORDINGS, tuple(_kept_once(tx, PARTS, part) for part in parts))
    tx.add(SHOWINGS, tx.fact.position, Showing(event.session, at, tx.head.era, event.via, wording))


@SHOWN.on(SessionsExpired)
def _expired(tx: Tx, expired: SessionsExpired) -> None:
    for session, names in tx.get_many(TOLD_TO, expired.sessions).items():
        tx.put(TOLD_TO, session, None)
        for kind, name in names:
            tx.put(TOLD, ToldKey(session, kind, name), None)


def _tell(tx: Tx, event: Shown, text_ids: Mapping[ToldKey, str]) -> None:
    new = []
    for key, text_id in text_ids.items():
        if is_news(known := tx.get(TOLD, key), text_id, event.via):
            tx.put(TOLD, key, _after(known, text_id, event.via, tx.fact.at))
            new += [] if known else [(key.kind, key.name)]
    if new:
        tx.put(TOLD_TO, event.session, (*(tx.get(TOLD_TO, event.session) or ()), *new)[-_MAX_TOLD:])


def _after(known: Told | None, text_id: str, via: Via, at: int) -> Told:
    return Told(text_id, known.at if known and known.text_id == text_id else at, None if via == "block" else at)


def _kept_once(tx: Tx, table: Table[str, T], doc: T) -> str:
    """Gives its digest. Writing it again is cheaper than a round trip to see whether it is there."""
    key = b64encode(hashlib.blake2b(json.encode(doc), digest_size=9).digest()).decode()
    tx.put(table, key, doc)
    return key


def is_news(told: Told | None, text_id: str, via: Via) -> bool:
    return told is None or told.text_id != text_id or (via != "block" and told.plainly_at is None)


def is_held_out(session: str | None, pattern: str, share: float) -> bool:
    """Whether the holdout keeps this pattern's rule and fixes from this session. The same on every machine."""
    if not share or not session:
        return False
    return int.from_bytes(hashlib.sha256(f"{pattern}{SEP}{session}".encode()).digest()[:4]) < share * 2**32


@SHOWN.query
def told(views: Views, session: str, limit: int = 0) -> list[Telling]:
    """What a session was served: the latest `limit`, oldest first."""
    rows = views.rows(SHOWINGS_BY_SESSION, session, limit=limit, reverse=True).rows
    showings = views.get_many(SHOWINGS, (row.position for row in rows))
    parts, found = _parts_of(views, showings.values()), []
    for position, one in showings.items():
        fixes, rules = (
            {part.name: part.text for part in parts[one.wording] if part.kind == kind} for kind in ("fix", "rule")
        )
        lines = [part.text for part in parts[one.wording] if part.kind == "line"]
        found.append(Telling(position, to_datetime(one.at), one.via, fixes, rules, lines))
    return sorted(found, key=lambda telling: (telling.at, order(telling.position)))


def ever_told(views: Views, keys: Collection[ToldKey]) -> dict[ToldKey, Told]:
    """What `TOLD` would have for these fixes and rules if no session had expired."""
    scans = views.rows_many((SHOWINGS_BY_SESSION, (session,), 0) for session in {key.session for key in keys})
    showings = views.get_many(SHOWINGS, sorted((row.position for scan in scans for row in scan.rows), key=order))
    since_reset, names = [one for one in showings.values() if one.era == views.head.era], {key.name for key in keys}
    asked_for = {
        wording: [part for part in parts if part.name in names]
        for wording, parts in _parts_of(views, since_reset).items()
    }
    found: dict[ToldKey, Told] = {}
    for one in since_reset:
        for part in asked_for[one.wording]:
            key = (fix_key if part.kind == "fix" else rule_key)(one.session, part.name)
            if part.text_id and is_news(found.get(key), part.text_id, one.via):
                found[key] = _after(found.get(key), part.text_id, one.via, one.at)
    return found


def _parts_of(views: Views, showings: Iterable[Showing]) -> dict[str, list[Part]]:
    """By wording."""
    wordings = views.get_many(WORDINGS, {one.wording for one in showings})
    parts = views.get_many(PARTS, set().union(*wordings.values()))
    return {wording: [parts[digest] for digest in digests] for wording, digests in wordings.items()}
