"""One occurrence of a mistake, whichever way it came in: count, regression, timeline, trend and pattern."""

from twiceshy.projections import activity, history, mistakes, patterns, regressions
from twiceshy.projections.facts import Fact
from twiceshy.projections.grouping import Sighting
from twiceshy.projections.mistakes import MISTAKES
from twiceshy.projections.views import Views


def record(
    views: Views,
    fact: Fact,
    seen: Sighting,
    prompt: str | None = None,
    pattern: str | None = None,
    prevention: str | None = None,
    drift: str | None = None,
) -> None:
    signature = seen.signature
    mistake = mistakes.count(views, fact, seen, prompt, drift)
    if drift:
        history.record_occurrence(views, fact, seen, "drift", drift)
        views.put(MISTAKES, signature, mistake)
        return
    came_back = mistake.fix is not None and fact.at >= mistake.fix.at
    reopens = came_back and mistake.state != "regressed"
    if came_back:
        mistake = regressions.judge(views, fact, signature, mistake, fact.session, fact.at)
    views.put(MISTAKES, signature, mistake)
    note = mistake.fix.mark if came_back and mistake.fix else None
    history.record_occurrence(views, fact, seen, "regression" if reopens else "failure", note)
    had_fix = came_back or mistake.learned is not None
    activity.tally(views, fact.at, repeat=mistake.count > 1, had_fix=had_fix, regression=reopens)
    patterns.count(views, fact, pattern or signature, seen.tool, signature, prevention)
    if pattern and mistake.fix:
        patterns.offer(views, fact, pattern, mistake.fix.text)
