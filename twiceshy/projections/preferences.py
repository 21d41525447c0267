"""The preference ledger: pairs, the write-time quota, and withdrawal."""

import hashlib
from typing import Literal

from msgspec.structs import replace

from twiceshy.projections.facts import Fact
from twiceshy.projections.tables import SEP, Doc, Index, Table, sortable
from twiceshy.projections.views import Views
from twiceshy.schemas.events import Call
from twiceshy.schemas.policy import Policy
from twiceshy.schemas.text import args_text

Shape = Literal["answer", "trajectory", "prose"]
Status = Literal["admitted", "held", "withdrawn"]


class Action(Doc, frozen=True):
    """One side of a pair. `calls` are the tool calls in `text`, and `preface` what comes before them."""

    text: str
    calls: tuple[Call, ...] = ()
    preface: str = ""


class Pair(Doc, frozen=True):
    source: str
    shape: Shape
    prompt: str
    chosen: Action
    rejected: Action
    at: int
    number: int
    events: tuple[str, ...]
    signature: str | None
    status: Status
    reason: str | None = None


class Ledger(Doc, frozen=True):
    entered: int = 0
    admitted: int = 0
    # The latest admitted pairs by number and source, with spares to refill the quota's window after withdrawals.
    latest: tuple[tuple[int, str], ...] = ()
    # For each source and shape with held pairs: the first and the next place in its queue.
    queues: dict[str, tuple[int, int]] = {}


PAIRS = Table("pair", Pair)
LEDGER = Table("ledger", Ledger)
HELD = Table("held", str)

# Entries: time, number, status, source, id.
PAIRS_BY_TIME = Index("pairs")


@PAIRS.index(PAIRS_BY_TIME)
def _by_time(key: str, pair: Pair) -> tuple[str]:
    return (SEP.join((sortable(pair.at), sortable(pair.number), pair.status, pair.source, key)),)


def calling(*calls: Call, preface: str = "") -> Action:
    lines = [f"{call.tool}: {args_text(call.args)}" if call.args is not None else call.tool for call in calls]
    return Action("\n".join([preface, *lines] if preface else lines), calls, preface)


def enter(
    views: Views,
    fact: Fact,
    *,
    source: str,
    shape: Shape,
    prompt: str,
    chosen: Action,
    rejected: Action,
    earlier: tuple[str, ...] = (),
    signature: str | None = None,
) -> str | None:
    """Enter a pair made by this event and the `earlier` ones. Gives its id, also if it was there already."""
    sides = [prompt.strip(), chosen.text.strip(), rejected.text.strip()]
    if not all(sides) or sides[1] == sides[2]:
        return None
    # As text, since Python takes the arguments 1, 1.0 and true for equal.
    if chosen.calls and calling(*chosen.calls).text == calling(*rejected.calls).text:
        return None
    key = hashlib.sha256(SEP.join(sides).encode()).hexdigest()[:12]
    if views.get(PAIRS, key):
        return key
    ledger = views.get(LEDGER, "") or Ledger()
    ledger = replace(ledger, entered=ledger.entered + 1)
    events = (*earlier, fact.position)
    pair = Pair(source, shape, prompt, chosen, rejected, fact.at, ledger.entered, events, signature, "held")
    if reason := _over_quota(ledger, pair, views.policy):
        queue = f"{source}{SEP}{shape}"
        first, end = ledger.queues.get(queue, (0, 0))
        views.put(HELD, f"{queue}{SEP}{end}", key)
        views.put(PAIRS, key, replace(pair, reason=reason))
        views.put(LEDGER, "", replace(ledger, queues=ledger.queues | {queue: (first, end + 1)}))
    else:
        views.put(LEDGER, "", _admit(views, ledger, key, pair))
        admit_held(views)
    return key


def withdraw(views: Views, fact: Fact, key: str | None, reason: str) -> None:
    pair = views.get(PAIRS, key) if key else None
    if key is None or pair is None or pair.status == "withdrawn":
        return
    views.put(PAIRS, key, replace(pair, status="withdrawn", reason=reason, events=(*pair.events, fact.position)))
    if pair.status == "admitted" and (ledger := views.get(LEDGER, "")):
        latest = tuple(item for item in ledger.latest if item[0] != pair.number)
        views.put(LEDGER, "", replace(ledger, admitted=ledger.admitted - 1, latest=latest))
        admit_held(views)


def admit_held(views: Views) -> None:
    """Admit held pairs, oldest first, while there is room for any."""
    ledger = views.get(LEDGER, "")
    while ledger and ledger.queues:
        ready = []
        for queue, (first, _) in ledger.queues.items():
            key = views.get(HELD, f"{queue}{SEP}{first}") or ""
            pair = views.get(PAIRS, key)
            assert pair is not None
            if pair.status == "withdrawn" or not _over_quota(ledger, pair, views.policy):
                ready.append((pair.number, queue, key, pair))
        if not ready:
            return
        _, queue, key, pair = min(ready)
        queues = dict(ledger.queues)
        first, end = queues.pop(queue)
        views.put(HELD, f"{queue}{SEP}{first}", None)
        ledger = replace(ledger, queues=queues | {queue: (first + 1, end)} if first + 1 < end else queues)
        if pair.status == "held":
            ledger = _admit(views, ledger, key, pair)
        views.put(LEDGER, "", ledger)


def window(ledger: Ledger, policy: Policy) -> list[str]:
    """The sources of the pairs that the quota counts."""
    return [source for _, source in ledger.latest[-policy.quota_window :]]


def _over_quota(ledger: Ledger, pair: Pair, policy: Policy) -> str | None:
    quota = policy.source_quotas.get(pair.source, policy.quota if pair.shape == "prose" else None)
    if quota is None or ledger.admitted < policy.quota_after:
        return None
    sources = window(ledger, policy)
    taken = sources.count(pair.source)
    if not taken or taken / len(sources) <= quota:
        return None
    return f"{pair.source} had {taken} of the last {len(sources)} admitted pairs, over its quota of {quota:.0%}"


def _admit(views: Views, ledger: Ledger, key: str, pair: Pair) -> Ledger:
    views.put(PAIRS, key, replace(pair, status="admitted", reason=None))
    latest = (*ledger.latest, (pair.number, pair.source))[-2 * views.policy.quota_window :]
    return replace(ledger, admitted=ledger.admitted + 1, latest=latest)
