"""Each session's requests and answers, and what a correction does to them."""

from msgspec.structs import replace

from twiceshy.projections import preferences
from twiceshy.projections.facts import Fact
from twiceshy.projections.preferences import Action
from twiceshy.projections.tables import Doc, Table
from twiceshy.projections.views import Views
from twiceshy.schemas.events import Answer, Correction


class Reply(Doc, frozen=True):
    """A session's last answer. `pair` is the one that it was chosen for."""

    text: str
    prompt: str | None
    position: str
    corrected: bool = False
    pair: str | None = None


class Rejection(Doc, frozen=True):
    """A corrected answer that waits for the session's next one."""

    text: str
    prompt: str
    signature: str
    events: tuple[str, ...]


class Outcomes(Doc, frozen=True):
    succeeded: int = 0
    failed: int = 0


REQUESTS = Table("request", str)
REPLIES = Table("reply", Reply)
REJECTIONS = Table("rejection", Rejection)
# By session, and under the empty key for the whole namespace.
OUTCOMES = Table("outcomes", Outcomes)


def request(views: Views, session: str, text: str) -> None:
    views.put(REQUESTS, session, text)
    # The next answer is to the new request, so it is no better answer to the old one.
    if views.get(REJECTIONS, session):
        views.put(REJECTIONS, session, None)


def answer(views: Views, fact: Fact, event: Answer) -> None:
    _count(views, fact.session, succeeded=1, failed=0)
    if not (session := fact.session):
        return
    prompt, pair = event.prompt or views.get(REQUESTS, session), None
    if rejection := views.get(REJECTIONS, session):
        prompt = rejection.prompt
        pair = preferences.enter(
            views,
            fact,
            source="correction",
            shape="answer",
            prompt=prompt,
            chosen=Action(event.text),
            rejected=Action(rejection.text),
            earlier=rejection.events,
            signature=rejection.signature,
        )
        views.put(REJECTIONS, session, None)
    elif event.prompt:
        views.put(REQUESTS, session, event.prompt)
    views.put(REPLIES, session, Reply(event.text, prompt, fact.position, pair=pair))


def in_context(views: Views, event: Correction) -> Correction:
    """The correction with what was being answered, taken from its session where it does not say so itself."""
    if not event.session:
        return event
    reply = views.get(REPLIES, event.session)
    prompt = event.prompt or (reply and reply.prompt) or views.get(REQUESTS, event.session)
    return replace(event, prompt=prompt, answer=event.answer or (reply.text if reply else None))


def correct(views: Views, fact: Fact, event: Correction, signature: str, fallback_prompt: str) -> None:
    if not (session := fact.session):
        return
    reply = views.get(REPLIES, session)
    if reply and not reply.corrected:
        views.put(REPLIES, session, replace(reply, corrected=True))
        _count(views, session, succeeded=-1, failed=1)
        preferences.withdraw(views, fact, reply.pair, "the chosen answer was corrected too")
    if event.answer:
        events = (reply.position, fact.position) if reply else (fact.position,)
        views.put(REJECTIONS, session, Rejection(event.answer, event.prompt or fallback_prompt, signature, events))


def _count(views: Views, session: str | None, *, succeeded: int, failed: int) -> None:
    for key in ("", session) if session else ("",):
        outcomes = views.get(OUTCOMES, key) or Outcomes()
        views.put(OUTCOMES, key, Outcomes(outcomes.succeeded + succeeded, outcomes.failed + failed))
