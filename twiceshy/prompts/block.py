"""The prompt block: ranked, within its budget, and the same bytes while nothing changes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from math import log
from typing import Any

from msgspec import Struct

from twiceshy.engine import Index, Table
from twiceshy.engine.views import Views
from twiceshy.fingerprint.tools import EDIT, READ, SHELL, family
from twiceshy.projections.extinction import PATTERNS, Pattern
from twiceshy.projections.lessons import OBSTACLES, SESSION_COUNT, Obstacle
from twiceshy.projections.mistakes import MISTAKES, Mistake, is_muted
from twiceshy.projections.terms import BY_TERM, RANKED, TOLD_TIER, Item, terms
from twiceshy.prompts import directed, entries
from twiceshy.prompts.entries import MISTAKES_SECTION, PREFERENCES_SECTION, Entry
from twiceshy.prompts.served import RESOLVE_TOOL

DEFAULT_BUDGET = 2000
HEADINGS = (
    f"KNOWN MISTAKES (avoid these; call {RESOLVE_TOOL} when you find a fix)",
    "KNOWN FIXES (use these)",
    "RULES",
    "THIS USER'S PREFERENCES",
)
_HEADINGS_WITHOUT_TOOL = ("KNOWN MISTAKES (avoid these)", *HEADINGS[1:])
_SHORTEST_ENTRY, _USUAL_ENTRY = 28, 70
_MAX_ENTRIES = 20_000
_REQUEST_TERMS = 64
# When only some tools count, this many times as many entries are looked at.
_OTHER_TOOLS = 8
# What fewer than three sessions have met fills only this much of a block, unless the request is about it.
_MINOR_SHARE = 0.45
_TABLES: dict[str, Table[str, Any]] = {"m": MISTAKES, "r": PATTERNS, "l": OBSTACLES}

Known = Mistake | Pattern | Obstacle


class Block(Struct, frozen=True):
    """It carries the stated fixes of `signatures`, the rules of `patterns`, and the cures of the `lessons`.

    `quotes` are the ids of the user's own words in it.
    """

    text: str = ""
    omitted: int = 0
    signatures: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    lessons: tuple[str, ...] = ()
    quotes: tuple[str, ...] = ()


def block(
    views: Views,
    request: str | None = None,
    budget: int = DEFAULT_BUDGET,
    session: str | None = None,
    tools: Collection[str] | None = None,
) -> Block:
    """With `tools`, it has only what concerns those, and names the tool for stating a fix only if that is one."""
    return assemble(*choose(views, request, budget, session, tools), budget, can_resolve=can_resolve_with(tools))


def can_resolve_with(tools: Collection[str] | None) -> bool:
    return tools is None or any(tool.endswith(RESOLVE_TOOL) for tool in tools)


def choose(
    views: Views,
    request: str | None,
    budget: int,
    session: str | None,
    tools: Collection[str] | None = None,
    user: str | None = None,
    inherited: Sequence[Entry] = (),
) -> tuple[list[Entry], int]:
    """The entries that fit, and how many more there are. What people said comes first, then what was learned here."""
    stated = directed.entries(views, user, request)
    rules, omitted = _fitting([one for one in stated if not one.keys], budget)
    shared = [one for one in (*stated, *inherited) if one.keys and not is_muted(views, one.keys[0])]
    taken, _ = _fitting(shared, budget // 2, budget - _size(rules), besides=rules)
    own, left_out = _of_own(views, request, budget, session, tools, budget - _size([*rules, *taken]))
    advised = {one.name for one in own if one.section != MISTAKES_SECTION or one.signature}
    fresh = [one for one in shared if advised.isdisjoint(one.keys)]
    taken = [one for one in taken if one in fresh]
    # A shared lesson says more than a bare mistake of one's own.
    own = [one for one in own if one.name in advised or not any(one.name in other.keys for other in taken)]
    return [*rules, *own, *taken], omitted + left_out + len({one.gist or one.line for one in fresh}) - len(taken)


def _fitting(entries: Iterable[Entry], *rooms: int, besides: Sequence[Entry] = ()) -> tuple[list[Entry], int]:
    """Those that fit and say something new, and how many did not fit."""
    chosen: list[Entry] = []
    said, omitted = {one.gist for one in besides}, 0
    for entry in entries:
        if (gist := entry.gist or entry.line) not in said:
            said.add(gist)
            if _size([*chosen, entry]) <= min(rooms):
                chosen.append(entry)
            else:
                omitted += 1
    return chosen, omitted


def _size(chosen: Sequence[Entry]) -> int:
    """With their headings, and a line break after each line."""
    headings = {HEADINGS[entry.section] for entry in chosen}
    return sum(len(line) + 1 for line in (*headings, *(entry.line for entry in chosen)))


def _of_own(
    views: Views, request: str | None, budget: int, session: str | None, tools: Collection[str] | None, room: int
) -> tuple[list[Entry], int]:
    """The namespace's own entries that fit in the `room` that is left of the budget, best first."""
    most = min(_MAX_ENTRIES, (max(0, budget) // _SHORTEST_ENTRY + 1) * (1 if tools is None else _OTHER_TOOLS))
    per_word = min(most, budget // _USUAL_ENTRY + 4) if budget > 0 else 1
    names, weights, total = _candidates(views, terms((request or "")[:4000], _REQUEST_TERMS), most, per_word)
    families = None if tools is None else {family(tool) for tool in tools}
    chosen: list[Entry] = []
    whole, room, misfits = room, room + 1, 0
    for name, item in _in_order(views, names, weights, per_word + 4):
        entry = _entry(views, name, item, budget, session, weights) if _concerns(item, families) else None
        is_ranked = not isinstance(item, Mistake) or item.is_notable
        if entry is None or _is_covered(entry, item, chosen):
            total -= is_ranked
            continue
        is_first = all(other.section != entry.section for other in chosen)
        cost = len(entry.line) + 1 + (len(HEADINGS[entry.section]) + 1 if is_first else 0)
        left_out = total - is_ranked
        if whole - room + cost > budget * _MINOR_SHARE and _is_minor(views, item, weights):
            misfits = misfits or 1
        elif cost + (len(_footer(left_out)) + 1 if left_out > 0 else 0) <= room:
            chosen.append(entry)
            room, total = room - cost, left_out
        elif (misfits := misfits + 1) == 3:
            break
    return chosen, max(0, total) if misfits else 0


def assemble(chosen: Iterable[Entry], omitted: int, budget: int, *, can_resolve: bool) -> Block:
    chosen, lines = list(chosen), []
    for section, heading in enumerate(HEADINGS if can_resolve else _HEADINGS_WITHOUT_TOOL):
        if own := [entry.line for entry in chosen if entry.section == section]:
            lines += [heading, *own]
    if omitted and sum(len(line) + 1 for line in lines) + len(_footer(omitted)) <= budget:
        lines.append(_footer(omitted))
    return Block(
        "\n".join(lines),
        omitted,
        tuple(entry.signature for entry in chosen if entry.signature),
        tuple(entry.pattern for entry in chosen if entry.pattern),
        tuple(entry.obstacle for entry in chosen if entry.obstacle),
        tuple(entry.name for entry in chosen if entry.section == PREFERENCES_SECTION),
    )


def _candidates(
    views: Views, words: tuple[str, ...], most: int, per_word: int
) -> tuple[list[Item], dict[str, float], int]:
    """What may go in, the weight of each of the request's words, and how many are ranked in all."""
    scans: list[tuple[Index[Any], tuple[str, ...], int]] = [
        (RANKED, (), most),
        *((BY_TERM, (word,), per_word) for word in words),
    ]
    ranked, *postings = views.rows_many(scans, reverse=True)
    # A rare word says more about what the request is for than a common one.
    known = max(found.total for found in (ranked, *postings))
    weights = {word: log(1 + known / found.total) for word, found in zip(words, postings, strict=True) if found.total}
    relevance: dict[Item, float] = {}
    for word, found in zip(words, postings, strict=True):
        # A word that more have than were read points at no one-off in particular.
        least = TOLD_TIER if found.total > len(found.rows) else 0
        for _, tier, kind, name in found.rows:
            if tier >= least:
                item = Item(kind, name)
                relevance[item] = relevance.get(item, 0) + weights[word]
    relevant = sorted(relevance, key=relevance.__getitem__, reverse=True)[:most]
    top = [Item(row.kind, row.name) for row in ranked.rows]
    # The very best ranked come along early, since a common word's postings may have missed them.
    return list(dict.fromkeys([*relevant[:per_word], *top[:4], *relevant[per_word:], *top])), weights, ranked.total


def _in_order(views: Views, names: list[Item], weights: dict[str, float], size: int) -> Iterator[tuple[str, Known]]:
    """The candidates, read a page at a time and only as far as the budget needs, each page in its exact order."""
    for first in range(0, len(names), size):
        page = names[first : first + size]
        views.preload([(SESSION_COUNT, ""), *((_TABLES[kind], name) for kind, name in page)])
        found = [(name, item) for kind, name in page if (item := views.get(_TABLES[kind], name))]
        obstacles = [(name, item) for name, item in found if isinstance(item, Obstacle)]
        views.preload(one for name, item in obstacles for one in ((PATTERNS, name), (MISTAKES, item.signatures[0])))

        def order(one: tuple[str, Known]) -> tuple[float, int, str]:
            name, item = one
            own = "" if not weights else _rule_words(name, item) if isinstance(item, Pattern) else item.words
            return round(sum(map(weights.__getitem__, filter(weights.__contains__, own.split()))), 1), item.rank, name

        yield from sorted(found, key=order, reverse=True)


def _entry(
    views: Views, name: str, item: Known, budget: int, session: str | None, weights: dict[str, float]
) -> Entry | None:
    if isinstance(item, Pattern):
        return entries.of_rule(views, name, item, session)
    if isinstance(item, Obstacle):
        return entries.of_obstacle(views, name, item, session)
    is_told = item.is_notable or (item.count < views.policy.repeating_at and _is_asked_about(item, weights))
    return entries.of_mistake(views, name, item, budget, session) if is_told else None


def _is_minor(views: Views, item: Known, weights: dict[str, float]) -> bool:
    if not isinstance(item, Obstacle):
        return False
    return item.session_count < views.policy.repeating_at and weights.keys().isdisjoint(item.words.split())


def _is_covered(entry: Entry, item: Known, chosen: list[Entry]) -> bool:
    """Whether the block has its cure already or, for a missing file, says that the whole folder is missing."""
    folder = item.within if isinstance(item, Obstacle) else ""
    return bool(entry.gist or folder) and any(
        other.name == folder or other.gist == entry.gist != "" for other in chosen
    )


def _is_asked_about(mistake: Mistake, weights: dict[str, float]) -> bool:
    """A one-off is left out, unless the request is plainly about it."""
    own = terms(mistake.error, 20)
    matches = sum(word in weights for word in own)
    return not mistake.ordinary and not mistake.learned and matches > 1 and 2 * matches >= len(own)


def _concerns(item: Known, families: set[str] | None) -> bool:
    if families is None or family(item.tool) in families:
        return True
    if isinstance(item, Obstacle):
        return item.kind == "path" and not families.isdisjoint((SHELL, READ, EDIT))
    if isinstance(item, Pattern) and item.rule and item.rule.by_person:
        return True
    # Corrections, refuted claims and the like belong to no tool.
    return item.source != "tool"


def _rule_words(name: str, pattern: Pattern) -> str:
    return " ".join(terms(f"{name} {pattern.advice}", 32))


def _footer(omitted: int) -> str:
    return f"[twiceshy] {omitted} more omitted"
