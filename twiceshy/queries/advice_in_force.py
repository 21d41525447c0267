"""All that everyone's agents are told to do, as lines that are fit to leave the namespace, and how to take one back."""

import re

from twiceshy.calls import paths
from twiceshy.engine import Views
from twiceshy.projections import directives
from twiceshy.projections.extinction import GATES, PATTERNS
from twiceshy.projections.extinction.rules import promoted
from twiceshy.projections.lessons import CURED_BY_SIGNATURE, OBSTACLES, STANDINGS, wording
from twiceshy.projections.lessons.queries import Lesson, lessons
from twiceshy.projections.mistakes import MISTAKES
from twiceshy.projections.mistakes.queries import find
from twiceshy.redaction import redact
from twiceshy.regexes import regex
from twiceshy.schemas import events
from twiceshy.schemas.errors import NotFound
from twiceshy.schemas.team_file import Line
from twiceshy.schemas.text import one_line

# A pattern may be named by a signature that has a fix too.
RULE = "rule:"
_ADDRESS = regex(r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@[a-z][\w-]{0,60}(?:\.[a-z][\w-]{1,60})+", re.IGNORECASE)


def lines(views: Views) -> dict[str, Line]:
    """By the id that rejects each. They hold no call, session, prompt or person's message."""
    shared = views.get_many(directives.BY_ID, views.get(directives.IN_FORCE, directives.EVERYONE) or ())
    found = {name: Line(one.text, one.match, one.blocks, one.tool, one.keys) for name, one in shared.items()}
    known = lessons(views)
    found |= {lesson.id or lesson.signature: _line(views, lesson) for lesson in known}
    gates, fixes = {gate.pattern: gate for gate in views.get(GATES, "") or ()}, {lesson.fix for lesson in known}
    for name, pattern, _ in promoted(views):
        gate = gates.get(name)
        if pattern.advice and gate and gate.match:
            found[RULE + name] = Line(pattern.advice, gate.match, True, gate.tool)
        elif pattern.advice and pattern.has_own_line and pattern.advice not in fixes:
            found[RULE + name] = Line(pattern.advice)
    return {name: impersonal(line) for name, line in found.items()}


def line_of(views: Views, name: str) -> Line:
    """`name` is a lesson's or rule's id, a pattern, or a signature."""
    found = lines(views)
    if line := found.get(name) or found.get(RULE + name) or _line_for(found, [name]):
        return line
    signature = find(views, name).signature
    obstacles = [signature, *(views.get(CURED_BY_SIGNATURE, signature) or ())]
    candidates = [found.get(signature), _line_for(found, obstacles), found.get(RULE + signature)]
    if line := next(filter(None, candidates), None):
        return line
    raise NotFound(f"{signature} has no lesson yet. State its fix with `twiceshy resolve`, or approve a learned one.")


def rejections(views: Views, name: str) -> list[events.Event]:
    """What takes back a lesson, a rule or a preference or, for a signature, all that agents are told to do about it."""
    if views.get(directives.BY_ID, name) or views.get(STANDINGS, name):
        return [events.Reviewed(name, "rejected")]
    named = name.removeprefix(RULE)
    if (pattern := views.get(PATTERNS, named)) and pattern.rule and (named != name or not views.get(MISTAKES, name)):
        return [events.RuleChanged(named, "retire")]
    try:
        signature = find(views, name).signature
    except NotFound:
        raise NotFound(
            f"Nothing has the id {one_line(name, 60)!r}. `twiceshy learned` and `twiceshy rules` list them."
        ) from None
    mistake, pattern = views.get(MISTAKES, signature), views.get(PATTERNS, signature)
    assert mistake is not None
    if fix := mistake.fix:
        return [events.Refutation(fix.text, "rejected in review", signature=fix.named, anchor=fix.anchor)]
    obstacles = views.get_many(OBSTACLES, views.get(CURED_BY_SIGNATURE, signature) or ()).values()
    learned = dict.fromkeys(
        cure.id for one in obstacles for cure in one.cures if cure.text and cure.verdict != "rejected"
    )
    found: list[events.Event] = [events.Reviewed(lesson, "rejected") for lesson in learned]
    if pattern and pattern.has_own_line:
        found.append(events.RuleChanged(signature, "retire", anchor=mistake.anchor))
    if not found:
        raise NotFound(f"{signature} has no lesson to reject. To stop hearing of it, use `twiceshy mute`.")
    return found


def _line_for(found: dict[str, Line], keys: list[str]) -> Line | None:
    return next((line for key in keys for line in found.values() if key in line.keys), None)


def _line(views: Views, lesson: Lesson) -> Line:
    if lesson.id and (standing := views.get(STANDINGS, lesson.id)):
        obstacles = views.get_many(OBSTACLES, standing.obstacles)
        cured = {name: one for name, one in obstacles.items() if one.advice and one.advice.lesson == lesson.id}
        name = max(cured, key=lambda name: (cured[name].session_count, name))
        return Line(wording.line(cured[name]), keys=tuple(sorted(cured)[:8]))
    trouble = f"{one_line(lesson.tool, 40)}: {wording.shown(lesson.error, 160)} → " if lesson.error else ""
    return Line(trouble + lesson.fix, keys=(lesson.signature,))


def impersonal(line: Line) -> Line:
    def clean(text: str, limit: int) -> str:
        return one_line(" ".join(_ADDRESS.sub("EMAIL", paths.without_homes(redact(text))).split()), limit)

    return line._replace(text=clean(line.text, directives.MAX_TEXT), match=line.match and clean(line.match, 512))
