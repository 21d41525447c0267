"""Each obstacle's cures: sessions vote for them and against them, and the best becomes the advice."""

from msgspec.structs import replace

from twiceshy.calls import paths
from twiceshy.calls.call import digest
from twiceshy.calls.cures.episodes import Ending, Trail
from twiceshy.calls.cures.remedy import Remedy, worded
from twiceshy.calls.effects import Effect
from twiceshy.calls.results import did_nothing
from twiceshy.calls.troubles import Trouble
from twiceshy.engine import Table, Tx
from twiceshy.projections import terms
from twiceshy.projections.conversations import request_of
from twiceshy.projections.derived import BestLearned, Cured, Example, FixLearned, FixUnlearned, LessonRuled
from twiceshy.projections.lessons import (
    CURED_BY_PROGRAM,
    CURED_BY_SIGNATURE,
    CURED_BY_TEXT,
    EXAMPLES,
    OBSTACLES,
    STANDINGS,
    Advice,
    Cure,
    CureKey,
    Lesson,
    Obstacle,
    Vote,
    wording,
)
from twiceshy.schemas.policy import Policy

_MAX_CURES = 6
_MAX_VOTES = 5
_MAX_SESSIONS = 20
_MAX_SHARING = 8
# A cure must have ended the trouble in at least one in so many of the sessions that met it.
_ONE_IN = 6
# What one session did is offered only until so many have met the trouble and not done the same.
_CANDIDATE_UNTIL = 4


def credit(tx: Tx, ending: Ending) -> None:
    """A session got past a trouble in a way that can be told."""
    remedy, trouble, session = ending.remedy, ending.trouble, tx.fact.session or ""
    obstacle = tx.get(OBSTACLES, trouble.obstacle)
    if obstacle is None or remedy is None:
        return
    cures = [_without(cure, session) if _is_for(cure, ending.replaces) else cure for cure in obstacle.cures]
    known = next((cure for cure in cures if _is_for(cure, remedy)), None)
    before = known or Cure(digest(remedy.activity or trouble.obstacle, remedy.gist, *sorted(_distinctive(remedy))))
    standing = tx.get(STANDINGS, before.id) or Lesson()
    cure = judged(_with(before, Vote(session, remedy), tx.fact.at), standing)
    others = sorted((other for other in cures if other.id != cure.id and other.votes), key=_strength, reverse=True)
    # The newcomer stays, or it could never be confirmed.
    kept = (*others[: _MAX_CURES - 1], cure)
    for gone in {other.id for other in obstacle.cures} - {other.id for other in kept}:
        tx.put(EXAMPLES, CureKey(trouble.obstacle, gone), None)
    tx.put(STANDINGS, cure.id, replace(standing, obstacles=_latest(standing.obstacles, trouble.obstacle)))
    _remember(tx, CURED_BY_SIGNATURE, trouble.signature, trouble.obstacle)
    if cure.text:
        _remember(tx, CURED_BY_TEXT, text_key(cure.text), trouble.obstacle)
    if remedy.uses:
        _remember(tx, CURED_BY_PROGRAM, paths.name(remedy.uses[0]), trouble.obstacle)
    words = dict.fromkeys((*obstacle.words.split()[:48], *terms.terms(cure.text, 10)))
    store(tx, trouble.obstacle, replace(obstacle, cures=kept, words=" ".join(words)))
    _announce(tx, ending, before, cure)


def doubt_cures(tx: Tx, trouble: Trouble, trail: Trail) -> None:
    """A cure was followed, and the trouble came back or the cure itself is missing. Red tests do not count."""
    if trouble.ordinary:
        return
    using = tx.get(CURED_BY_PROGRAM, paths.name(trouble.command.program)) or () if trouble.command else ()
    for name, obstacle in tx.get_many(OBSTACLES, dict.fromkeys((trouble.obstacle, *using))).items():
        for cure in obstacle.cures:
            remedy = cure.votes[-1].remedy
            if cure.stopped_working or cure.at > tx.fact.at or not _was_followed(remedy, trouble, trail):
                continue
            is_missing = not remedy.steps and trouble.lack is not None and trouble.lack.name in _plain(remedy.uses)
            if is_missing or name == trouble.obstacle:
                misses = cure.misses + 1
                missed = replace(
                    cure, misses=misses, stopped_working=is_missing or 2 * misses >= min(cure.session_count, 4)
                )
                obstacle = change(tx, name, obstacle, missed)
                if missed.stopped_working:
                    unlearn(tx, obstacle, cure, refuted=False)


def judged(cure: Cure, standing: Lesson) -> Cure:
    text, risk = worded([vote.remedy for vote in cure.votes]) if cure.votes else ("", "")
    return replace(cure, text=standing.text or text, risk=risk, verdict=standing.verdict)


def is_settled(cure: Cure, policy: Policy) -> bool:
    return cure.may_be_told and (cure.verdict == "approved" or cure.session_count >= policy.confirm_sessions)


def change(tx: Tx, name: str, obstacle: Obstacle, cure: Cure) -> Obstacle:
    return store(tx, name, replace(obstacle, cures=tuple(cure if one.id == cure.id else one for one in obstacle.cures)))


def unlearn(tx: Tx, obstacle: Obstacle, cure: Cure, *, refuted: bool, stated: bool = False) -> None:
    if cure.text:
        tx.emit(FixUnlearned(obstacle.signatures[0], cure.id, cure.text, is_settled(cure, tx.policy), refuted, stated))


def store(tx: Tx, name: str, obstacle: Obstacle) -> Obstacle:
    """Write an obstacle with the advice that follows from its cures, and tell the others if that has changed."""
    if obstacle.cures:
        before = tx.get(OBSTACLES, name) or obstacle
        cures = tuple(sorted(obstacle.cures, key=_strength, reverse=True))
        obstacle = replace(obstacle, cures=cures)
        obstacle = _with_rule(tx, name, replace(obstacle, advice=_advice(obstacle, tx.policy)), before)
        is_news = (obstacle.advice, obstacle.signatures) != (before.advice, before.signatures)
        for signature in obstacle.signatures if is_news and _speaks_for_its_signatures(obstacle) else ():
            tx.emit(_best_learned(tx, signature, name, obstacle))
    tx.put(OBSTACLES, name, obstacle)
    return obstacle


def _speaks_for_its_signatures(obstacle: Obstacle) -> bool:
    return obstacle.kind == "plain" and bool(obstacle.error)


def _best_learned(tx: Tx, signature: str, name: str, obstacle: Obstacle) -> BestLearned:
    """One signature may be a case of several obstacles. A settled lesson of another comes before this one's guess."""
    others = tx.get_many(OBSTACLES, (one for one in tx.get(CURED_BY_SIGNATURE, signature) or () if one != name))
    advised = [one.advice for one in (obstacle, *others.values()) if one.advice and _speaks_for_its_signatures(one)]
    best = max(advised, key=lambda advice: advice.settled, default=None)
    return BestLearned(signature, best.text if best else None, bool(best and best.settled))


def text_key(text: str) -> str:
    """A claim may leave out the quotation marks."""
    return digest(" ".join(text.replace("`", "").split()).rstrip("."))


def _advice(obstacle: Obstacle, policy: Policy) -> Advice | None:
    told = [cure for cure in obstacle.cures if cure.may_be_told and _is_representative(cure, obstacle)]
    if obstacle.doubt or not told:
        return None
    best, text = told[0], told[0].text
    for second in told[1:2]:
        if is_settled(second, policy) and 2 * second.session_count >= best.session_count and second.text not in text:
            was = text[text.rfind(" instead of ") :] if " instead of " in text else ""
            text = f"{text.removesuffix(was) if second.text.endswith(was) else text}, or {second.text}"
    return Advice(best.id, text, is_settled(best, policy), bool(best.votes[-1].remedy.steps))


def _is_representative(cure: Cure, obstacle: Obstacle) -> bool:
    if cure.verdict == "approved":
        return True
    if cure.session_count > 1:
        return obstacle.session_count <= cure.session_count * _ONE_IN
    return obstacle.session_count <= _CANDIDATE_UNTIL and not obstacle.ordinary


def _with_rule(tx: Tx, name: str, obstacle: Obstacle, before: Obstacle) -> Obstacle:
    advice = obstacle.advice
    agreeing = next((cure.session_count for cure in obstacle.cures if advice and cure.id == advice.lesson), 0)
    standing = tx.get(STANDINGS, advice.lesson) if advice and agreeing >= tx.policy.promote_at else None
    has_rule = standing is not None and standing.ruled in (None, name)
    if advice and standing and standing.ruled is None:
        tx.put(STANDINGS, advice.lesson, replace(standing, ruled=name))
    if has_rule != before.has_rule or (has_rule and wording.line(obstacle) != wording.line(before)):
        tx.emit(LessonRuled(name, wording.line(obstacle) if has_rule else None))
    return replace(obstacle, has_rule=has_rule)


def _announce(tx: Tx, ending: Ending, before: Cure, cure: Cure) -> None:
    fact, trouble, remedy = tx.fact, ending.trouble, ending.remedy
    assert fact.outcome is not None and remedy is not None
    example = Example(
        ending.failing.call,
        tuple(place.call for place in ending.working),
        (ending.failing.position, *(place.position for place in ending.working)),
        ending.failing.prompt or request_of(tx, fact.session) or f"{ending.failing.call.tool}: {trouble.error}",
    )
    settled = is_settled(cure, tx.policy)
    is_news = not before.text or before.stopped_working or settled != is_settled(before, tx.policy)
    if cure.text and is_news:
        tx.put(EXAMPLES, CureKey(trouble.obstacle, cure.id), example)
        if cure.may_be_told:
            tx.emit(FixLearned(trouble.signature, cure.id, cure.text, settled, not remedy.steps, example))
    is_effective = fact.outcome.ok and not fact.findings and not did_nothing(fact.outcome)
    # No edit installs a program, but any may turn red tests green or change what another edit finds.
    is_changed = ending.edited or (trouble.ordinary and bool(remedy.steps))
    is_muddied = is_changed and (trouble.ordinary or fact.outcome.call.effect is Effect.WRITE)
    tx.emit(
        Cured(
            cure.id, trouble.obstacle, trouble.signature, settled, not remedy.steps, is_effective, example, is_muddied
        )
    )


def _distinctive(remedy: Remedy) -> set[str]:
    return {part.key for part in remedy.parts if part.harmless} if remedy.gist else remedy.keys


def _is_for(cure: Cure, remedy: Remedy | None) -> bool:
    if remedy is None or not cure.votes:
        return False
    latest = cure.votes[-1].remedy
    if remedy.gist or latest.gist:
        return remedy.gist == latest.gist
    shared = set.intersection(*(vote.remedy.keys for vote in cure.votes)) or latest.keys
    return bool(remedy.parts) == bool(latest.parts) and not shared.isdisjoint(remedy.keys)


def _with(cure: Cure, vote: Vote, at: int) -> Cure:
    return replace(
        cure,
        votes=(*(other for other in cure.votes if other.session != vote.session), vote)[-_MAX_VOTES:],
        sessions=tuple(dict.fromkeys((*cure.sessions, vote.session)))[-_MAX_SESSIONS:],
        session_count=cure.session_count + (vote.session not in cure.sessions),
        at=max(at, cure.at),
        misses=0,
        stopped_working=False,
    )


def _without(cure: Cure, session: str) -> Cure:
    return replace(
        cure,
        votes=tuple(vote for vote in cure.votes if vote.session != session),
        sessions=tuple(other for other in cure.sessions if other != session),
        session_count=cure.session_count - (session in cure.sessions),
    )


def _was_followed(remedy: Remedy, trouble: Trouble, trail: Trail) -> bool:
    command = trouble.command
    if command is None or not {part.key for part in remedy.steps} <= {done.step.key for done in trail.done}:
        return False
    if not remedy.uses:
        return not remedy.parts
    typed = _plain((*command.env, *command.wrappers, *command.words))
    given, uses = {*typed, *(word.partition("=")[0] for word in typed)}, _plain(remedy.uses)
    is_ignored = bool(remedy.drops) and given.issuperset(remedy.drops)
    return command.program.removeprefix("./") == uses[0] and given.issuperset(uses) and not is_ignored


def _plain(words: tuple[str, ...]) -> list[str]:
    return [word.removeprefix("./") for word in words]


def _strength(cure: Cure) -> tuple[bool, bool, int, int]:
    return not cure.stopped_working, cure.verdict == "approved", cure.session_count, cure.at


def _latest(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return names if name in names else (*names, name)[-_MAX_SHARING:]


def _remember(tx: Tx, table: Table[str, tuple[str, ...]], key: str, obstacle: str) -> None:
    if obstacle not in (known := tx.get(table, key) or ()):
        tx.put(table, key, _latest(known, obstacle))
