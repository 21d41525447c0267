"""Why a pattern resists its rule."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from twiceshy.engine.views import Views, Wanted
from twiceshy.projections.extinction import Pattern
from twiceshy.projections.extinction.exposure import Occurrence
from twiceshy.projections.mistakes import MISTAKES
from twiceshy.projections.showings import Told, ToldKey, ever_told, fix_key, rule_key

Cause = Literal["morphing", "pressure point", "never shown"]

_MANY_FORMS = 3
_FORMS_LISTED = 5


class Form(Struct, frozen=True):
    signature: str
    error: str
    count: int


class Returns(Struct, frozen=True):
    """What a diagnosis rests on: how many returns came after the rule was shown, and their commonest forms."""

    shown: int
    not_shown: int
    form_count: int
    forms: list[Form]
    explanation: str


def wanted(name: str, after: Sequence[Occurrence]) -> Iterator[Wanted]:
    return ((MISTAKES, seen.moment.signature) for seen in after)


def told_before(views: Views, returns: Mapping[str, Sequence[Occurrence]]) -> dict[ToldKey, Told]:
    """What the sessions in which these patterns returned were told of them, read for all patterns at once."""
    keys = {
        key
        for name, after in returns.items()
        for seen in after
        if (session := seen.moment.session)
        for key in (rule_key(session, name), fix_key(session, seen.moment.signature))
    }
    return ever_told(views, keys) if keys else {}


def diagnose(
    views: Views,
    name: str,
    pattern: Pattern,
    before: Sequence[Occurrence],
    after: Sequence[Occurrence],
    blocking: bool = False,
    heard: Mapping[ToldKey, Told] | None = None,
) -> tuple[Cause, Returns]:
    """`heard` is from `told_before`, if that was read already."""
    heard = told_before(views, {name: after}) if heard is None else heard
    shown = [seen for seen in after if _was_shown(views, name, pattern, seen, heard)]
    not_shown = len(after) - len(shown)
    # Returns that were never warned say nothing against the rule, unless the others alone would make it resistant.
    unheard = not shown or (not_shown > len(shown) and len(shown) <= views.policy.resistant_share * pattern.before)
    judged = after if unheard else shown
    forms = Counter(seen.moment.signature for seen in judged)
    commonest = max(forms.values(), default=0)
    cause: Cause
    if unheard:
        cause = "never shown"
        explanation = (
            f"{not_shown} of {len(after)} returns came in sessions that had not been shown the rule. "
            "Check that those agents get the prompt block, and that its budget has room."
        )
    elif 2 * commonest <= len(judged) and len({seen.moment.signature for seen in (*before, *judged)}) >= _MANY_FORMS:
        cause = "morphing"
        explanation = f"It returned {len(judged)}× in {len(forms)} forms: the rule is too narrow for what they share."
    else:
        cause = "pressure point"
        explanation = (
            f"One form returned {commonest}× though the rule was shown. It now blocks calls: if the form comes again, "
            "see that the agents check their calls, and that the rule's match covers this one."
            if blocking
            else f"One form returned {commonest}× though the rule was shown: it needs a gate, such as blocking."
        )
    listed = [
        Form(signature, mistake.error, count)
        for signature, count in forms.most_common(_FORMS_LISTED)
        if (mistake := views.get(MISTAKES, signature))
    ]
    return cause, Returns(len(shown), not_shown, len(forms), listed, explanation)


def _was_shown(views: Views, name: str, pattern: Pattern, seen: Occurrence, heard: Mapping[ToldKey, Told]) -> bool:
    session, signature = seen.moment.session, seen.moment.signature
    # Neither imported history nor a caller without a session can have a record of showing.
    if not session or (pattern.imported_until is not None and seen.at <= pattern.imported_until):
        return True
    told = heard.get(rule_key(session, name))
    is_reworded = pattern.rule is not None and pattern.rule.reworded is not None and pattern.advice is not None
    if told and told.at <= seen.at and (told.text_id == pattern.advice_id or not is_reworded):
        return True
    # A rule that was made from a fix is the same advice when it comes as that fix, or when the session wrote it.
    mistake = views.get(MISTAKES, signature)
    if not (mistake and mistake.fix and pattern.has_rule_text(mistake.fix.text)):
        return False
    told = heard.get(fix_key(session, signature))
    return session == mistake.fix.session or bool(told and told.text_id == mistake.fix_id and told.at <= seen.at)
