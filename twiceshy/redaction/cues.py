"""The quick scan that every text gets: one regular expression for the cues of all rules."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby

from twiceshy.redaction.spans import Finder, Rule

_RAREST_FIRST = "\x01kwzqj<=_-:vcgbup"


class Cues:
    """Finds the cues of these rules in a text that has one byte for each character."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._ranks: dict[str, list[int]] = {}
        for rank, (cues, _) in enumerate(rules):
            for cue in cues:
                self._ranks.setdefault(_folded(word_of(cue)), []).append(rank)
        self._longest = max(map(len, self._ranks))

    def any_in(self, narrow: bytes) -> bool:
        return self._pattern.search(_folded(narrow.decode())) is not None

    def any_word_in(self, text: str) -> bool:
        """True wherever `any_in` is, and with no pattern to compile."""
        return any(map(_folded(text).__contains__, self._ranks))

    def find(self, narrow: bytes) -> tuple[list[int], list[tuple[int, Finder]]]:
        """A place inside each cue, and the finders that the cues call for, each with the rank of its rule."""
        folded = _folded(narrow.decode())
        places = [found.start() for found in self._pattern.finditer(folded)]
        if not places:
            return places, []
        near = "\n".join([folded[max(0, at - self._longest) : at + self._longest] for at in places])
        ranks = {rank for word in filter(near.__contains__, self._ranks) for rank in self._ranks[word]}
        return places, [(rank, self._rules[rank][1]) for rank in ranks]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        spelled = {_folded(word_of(cue)) + cue.removeprefix(word_of(cue)) for cues, _ in self._rules for cue in cues}
        return any_of(spelled, _RAREST_FIRST)


def any_of(cues: Iterable[str], rarest_first: str) -> re.Pattern[str]:
    """Each cue is entered at its rarest character, since the regex engine skips all other characters at full speed."""
    branches: dict[str, dict[str, list[str]]] = {}
    for cue in sorted(cues):
        word = word_of(cue)
        entry = next((char for char in rarest_first if char in word), word[0])
        rest = re.escape(word.rpartition(entry)[2]) + cue.removeprefix(word)
        branches.setdefault(re.escape(entry), {}).setdefault(rest, []).append(word)
    return re.compile(
        "|".join(
            f"{entry}(?:{'|'.join(rest + _after_one_of(words) for rest, words in rests.items())})"
            for entry, rests in branches.items()
        )
    )


def as_regular(cues: Iterable[str]) -> str:
    """Any of the cues, with no lookahead, for an engine that has none."""
    return "|".join(
        re.escape(word_of(cue)) + cue.removeprefix(word_of(cue)).replace("(?=", "(?:") for cue in sorted(cues)
    )


def _after_one_of(words: list[str]) -> str:
    """A lookbehind takes words of one length only."""
    by_length = groupby(sorted(words, key=len), key=len)
    return f"(?:{'|'.join('(?<=' + '|'.join(map(re.escape, alike)) + ')' for _, alike in by_length)})"


def word_of(cue: str) -> str:
    return cue.partition("(?=")[0]


def _folded(text: str) -> str:
    """In lower case. A double s, which is rare, gets a mark of its own, so that the scan passes every single one."""
    return text.lower().replace("ss", "\x01s")
