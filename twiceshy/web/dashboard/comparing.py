"""Where the two sides of a pair differ, so that one changed word in a long call can be seen."""

import re
from difflib import SequenceMatcher

_TOKEN = re.compile(r"\w+|\s+|.")
# Matching takes quadratic time, and in texts that share little it would mark nearly everything.
_MOST_TOKENS, _ALIKE = 250, 0.6

Stretches = list[tuple[str, bool]]


def compared(left: str, right: str) -> tuple[Stretches, Stretches]:
    """Each text in stretches, with whether the other text lacks that stretch."""
    ours, theirs = _TOKEN.findall(left), _TOKEN.findall(right)
    matcher = SequenceMatcher(None, ours, theirs, autojunk=False)
    if max(len(ours), len(theirs)) > _MOST_TOKENS or matcher.ratio() < _ALIKE:
        return [(left, False)], [(right, False)]
    changes = matcher.get_opcodes()
    return (
        [("".join(ours[start:end]), kind != "equal") for kind, start, end, _, _ in changes if start < end],
        [("".join(theirs[start:end]), kind != "equal") for kind, _, _, start, end in changes if start < end],
    )
