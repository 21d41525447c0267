"""A cure as one session found it, and its wording once several sessions have had their say."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from twiceshy.calls import paths
from twiceshy.regexes import regex
from twiceshy.schemas.text import one_line, places_of

MAX_TEXT = 300
UNKNOWN = "…"

_OWN = regex(r"\[REDACTED\]|\$(?!\{?(?:PWD|HOME|PATH|PYTHONPATH)\b)|\d{6}|[0-9a-f]{7,}\b(?<![a-f]{7})|\w@\w+\.\w")


class Part(Struct, frozen=True, gc=False, array_like=True):
    """A step or a word of a cure. Sessions agree on a part if they have its `key`.

    `vague` stands in for the text where they differ in it. A `shy` text takes two sessions before anyone is told it.
    `risk` says why a person must approve it. A `harmless` part costs less to keep than to lose, so half the votes do.
    """

    key: str
    text: str
    vague: str = ""
    shy: bool = False
    risk: str = ""
    harmless: bool = False


class Remedy(Struct, frozen=True, gc=False, array_like=True):
    """`steps` come before the call, and `parts` change it: they fill the `{}` of `form`.

    Remedies with one `gist` are one cure, and the parts whose keys are its lines are all needed.
    Those with none are one if they share a step or a part.
    A call follows it if it has all the words in `uses`, the first being its program, and not all of those in `drops`.
    """

    gist: str = ""
    form: str = "{}"
    parts: tuple[Part, ...] = ()
    steps: tuple[Part, ...] = ()
    uses: tuple[str, ...] = ()
    drops: tuple[str, ...] = ()
    # Set where it says how to do this activity, and so cures whatever stood in the way.
    activity: str = ""

    def mentions(self, values: Sequence[str]) -> bool:
        text = " ".join((self.form, *(part.text for part in (*self.parts, *self.steps))))
        return any(places_of(value, text) for value in values)

    @property
    def keys(self) -> set[str]:
        return {part.key for part in self.parts or self.steps}


def said(text: str, gist: str = "", risk: str = "", *, shy: bool = False) -> Remedy:
    """A cure that every session words alike."""
    return Remedy(gist or text, "{}", (Part(gist or text, text, shy=shy, risk=risk),))


def swap(old: str, new: str, what: str = "", *, shy: bool = False) -> Remedy:
    return said(f"use {what}{quote(new)} instead of {quote(old)}", f"{what}{new.lower() if what else new}", shy=shy)


def quote(text: str, limit: int = 100) -> str:
    """Part of a call on one line, marked as code the way Markdown does."""
    return "`" + one_line(text, limit).replace("`", "'") + "`"


def is_own(text: str) -> bool:
    """Whether it holds something of one session's: a secret, a variable, an id, an address or a personal path."""
    return _OWN.search(text) is not None or paths.is_personal(text)


def agreed(votes: Sequence[Sequence[Part]]) -> list[Part]:
    """The parts that most of the votes have, each with the text that they agree on."""
    keys = Counter(key for vote in votes for key in {part.key for part in vote})
    texts = Counter(text for vote in votes for text in {part.text for part in vote})
    harmless = {part.key for vote in votes for part in vote if part.harmless}
    common = {key for key, count in keys.items() if 2 * count + (key in harmless) > len(votes)}
    fullest = max(reversed(votes), key=lambda vote: sum(part.key in common for part in vote))
    found = []
    own = [part.key for part in fullest if part.key in common]
    for key in dict.fromkeys((*sorted(common & harmless - set(own)), *own)):
        spellings = [part for vote in votes for part in vote if part.key == key]
        best = max(spellings, key=lambda part: texts[part.text])
        is_settled = texts[best.text] > 1 or (not best.shy if keys[key] == 1 else not best.vague)
        if text := best.text if is_settled else best.vague:
            found.append(Part(key, text, risk=max(part.risk for part in spellings)))
    return found


def worded(votes: Sequence[Remedy]) -> tuple[str, str]:
    """What to tell an agent, and the risk in it. The text is empty while there is nothing that it may be told."""
    steps, parts = agreed([vote.steps for vote in votes]), agreed([vote.parts for vote in votes])
    risk = max((part.risk for part in (*steps, *parts)), default="")
    before = ", then ".join(step.text for step in steps)
    is_whole = all(
        part.key in {its.key for its in parts} for part in votes[-1].parts if part.key in votes[-1].gist.split("\n")
    )
    if not parts or not is_whole:
        return (one_line(f"{before} first", MAX_TEXT) if steps and not votes[-1].parts else ""), risk
    form = Counter(vote.form for vote in votes).most_common(1)[0][0]
    change = form.replace("{}", (" " if votes[-1].gist else " and ").join(part.text for part in parts), 1)
    return one_line(f"{before}, then {change}" if steps else change, MAX_TEXT), risk
