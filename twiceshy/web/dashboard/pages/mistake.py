"""One mistake: its history, its evidence, and what can be done about it."""

from contextlib import suppress
from functools import partial
from typing import Any

from litestar import Response, get
from litestar.params import FromPath

from twiceshy.consumers.replay import event_at
from twiceshy.projections.grouping import Grouping
from twiceshy.projections.patterns import PATTERNS
from twiceshy.projections.views import Views
from twiceshy.queries import mistakes
from twiceshy.queries.drift import correlate
from twiceshy.queries.extinction import verdict
from twiceshy.queries.learned import learned_fixes
from twiceshy.queries.lookalikes import lookalikes
from twiceshy.queries.samples import merged_into, samples
from twiceshy.queries.timeline import story, timelines
from twiceshy.schemas.errors import NotFound
from twiceshy.schemas.times import to_micros
from twiceshy.web.dashboard import charts
from twiceshy.web.dashboard.visit import AnyRequest, Visit

_MOMENTS = 20_000
_STEPS = 50


@get("/mistakes/{signature:str}", sync_to_thread=True)
def show_mistake(request: AnyRequest, signature: FromPath[str]) -> Response[str]:
    visit = Visit(request)
    memory, now = visit.memory(), to_micros(visit.now)
    logged = partial(event_at, memory.engine.log)

    def gather(views: Views, grouping: Grouping) -> dict[str, Any]:
        mistake = mistakes.detail(views, signature, limit=1)
        own = mistake.signature
        points, earlier = timelines(views, [own], _MOMENTS)[own]
        patterns = views.get_many(PATTERNS, (own, *mistake.patterns))
        return {
            "mistake": mistake,
            "chart": charts.mistake_chart(views, points) if points else None,
            "earlier": earlier,
            "story": story(views, points, _STEPS),
            "samples": samples(grouping, points, logged),
            "members": merged_into(views, grouping, own, logged),
            "lookalikes": lookalikes(views, mistake),
            "learned": learned_fixes(views, own),
            "drift": correlate(views, own, now),
            "verdicts": {
                name: verdict(pattern, pattern.rule, views.policy, now)
                for name, pattern in patterns.items()
                if pattern.rule
            },
        }

    values, why = visit.read(gather), None
    with suppress(NotFound):  # Its first failure has left the log.
        why = memory.explain(values["mistake"].signature, visit.at)
    return visit.page("mistake.html", why=why, **values)
