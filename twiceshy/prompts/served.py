"""What an answer to an agent carries, and the `shown` event that follows from it."""

from collections.abc import Sequence
from typing import NamedTuple

from twiceshy.engine.views import Views, Wanted
from twiceshy.projections import directives
from twiceshy.projections.extinction import MAX_RULE_CHARS, PATTERNS, Pattern
from twiceshy.projections.lessons import OBSTACLES, Obstacle
from twiceshy.projections.mistakes import MISTAKES, Mistake
from twiceshy.projections.mistakes.queries import FixKind
from twiceshy.projections.showings import TOLD, block_key, fix_key, is_held_out, is_news, lesson_key, lines_id, rule_key
from twiceshy.schemas.events import Shown, Via
from twiceshy.schemas.quoting import quoted

RESOLVE_TOOL = "mistakes_resolve"

_LABELS = {"stated": "KNOWN FIX", "learned": "KNOWN FIX (learned)", "candidate": "POSSIBLE FIX (candidate, seen once)"}


class Offer(NamedTuple):
    """The fix and rules for one failure. `lessons` has a learned fix's obstacle, and `parts` is all of it as text."""

    fix: str | None = None
    kind: FixKind | None = None
    lessons: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()


def wanted_to_offer(session: str | None, signature: str, obstacles: Sequence[str]) -> list[Wanted]:
    """What an offer, and the record of showing it, will probably read."""
    found: list[Wanted] = [(MISTAKES, signature), (PATTERNS, signature)]
    found += [(table, name) for name in obstacles for table in (OBSTACLES, PATTERNS)]
    if session:
        found += [(TOLD, fix_key(session, signature)), *((TOLD, lesson_key(session, name)) for name in obstacles)]
    return found


def offer(views: Views, session: str | None, signature: str, mistake: Mistake, obstacles: Sequence[str]) -> Offer:
    """A stated fix comes before a learned one, and of the `obstacles` the first that has a cure, settled if any is."""
    views.preload((table, name) for name in (*obstacles, *mistake.patterns) for table in (OBSTACLES, PATTERNS))
    found = Offer()
    if mistake.fix and not is_withheld(views, session, signature, mistake):
        label = "KNOWN FIX (insufficient)" if mistake.fix.mark == "insufficient" else _LABELS["stated"]
        found = Offer(mistake.fix.text, "stated", parts=(f"{label}: {quoted(mistake.fix.text, MAX_RULE_CHARS)}",))
    known = views.get_many(OBSTACLES, () if mistake.fix else obstacles).items()
    for name, obstacle in sorted(known, key=lambda item: not (item[1].advice and item[1].advice.settled)):
        if obstacle.advice and is_told(views, session, name, obstacle):
            kind: FixKind = "learned" if obstacle.advice.settled else "candidate"
            text = f"{_LABELS[kind]}: {quoted(obstacle.advice.text, MAX_RULE_CHARS)}"
            found = Offer(obstacle.advice.text, kind, (name,), (name,) if obstacle.has_rule else (), (text,))
            break
    for name, pattern in views.get_many(PATTERNS, (*(mistake.patterns or (signature,)), *obstacles)).items():
        if pattern.advice and not pattern.is_learned and not is_held_out(session, name, views.policy.holdout):
            is_the_fix = found.fix is not None and pattern.advice == quoted(found.fix, MAX_RULE_CHARS)
            rule = () if is_the_fix else (f"RULE: {quoted(pattern.advice, MAX_RULE_CHARS)}",)
            found = found._replace(patterns=(*found.patterns, name), parts=(*found.parts, *rule))
    return found


def is_told(views: Views, session: str | None, name: str, obstacle: Obstacle) -> bool:
    """Whether neither the holdout nor a person, by retiring or rewording its rule, keeps this lesson back."""
    pattern: Pattern | None = views.get(PATTERNS, name) if obstacle.has_rule else None
    is_overruled = pattern is not None and pattern.rule is not None and (pattern.rule.retired or pattern.rule.by_person)
    return not is_overruled and not is_held_out(session, name, views.policy.holdout)


def is_withheld(views: Views, session: str | None, signature: str, mistake: Mistake) -> bool:
    """Whether the holdout keeps this mistake's fix from the session."""
    share = views.policy.holdout
    return bool(share) and any(is_held_out(session, name, share) for name in mistake.patterns or (signature,))


def showing(
    views: Views,
    session: str,
    via: Via,
    signatures: Sequence[str],
    patterns: Sequence[str],
    lessons: Sequence[str] = (),
    *,
    text: str = "",
    quotes: Sequence[str] = (),
) -> Shown | None:
    """The event for this text, and for those fixes, rules and lessons that the session has not had in this way before.

    A block that is the same as the session's last one needs none.
    """
    for name, words in views.get_many(directives.BY_ID, quotes).items():
        text = text.replace(quoted(words.text, directives.MAX_TEXT), f"{{{name}}}")
    lines = text.split("\n") if text else []
    views.preload(
        [(TOLD, block_key(session))] * (via == "block")
        + [(TOLD, fix_key(session, signature)) for signature in signatures]
        + [(TOLD, rule_key(session, name)) for name in patterns]
        + [(TOLD, lesson_key(session, name)) for name in lessons]
    )
    fixes = [
        signature
        for signature, mistake in views.get_many(MISTAKES, signatures).items()
        if mistake.fix_id and is_news(views.get(TOLD, fix_key(session, signature)), mistake.fix_id, via)
    ]
    rules = [
        name
        for name, pattern in views.get_many(PATTERNS, patterns).items()
        if pattern.advice and is_news(views.get(TOLD, rule_key(session, name)), pattern.advice_id, via)
    ]
    learned = [
        name
        for name, obstacle in views.get_many(OBSTACLES, lessons).items()
        if obstacle.advice and is_news(views.get(TOLD, lesson_key(session, name)), obstacle.advice.lesson, via)
    ]
    is_new = bool(lines) and (via != "block" or is_news(views.get(TOLD, block_key(session)), lines_id(lines), via))
    if not (fixes or rules or learned or is_new):
        return None
    anchors = {name: found.anchor for name, found in views.get_many(MISTAKES, fixes + rules).items() if found.anchor}
    return Shown(
        session=session,
        via=via,
        signatures=fixes,
        patterns=rules,
        anchors=anchors,
        lessons=learned,
        lines=lines,
        quotes=list(quotes),
    )
