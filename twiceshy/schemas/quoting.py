"""Untrusted text inside a block or hint: one bounded line that cannot pose as a heading, an entry or a fix."""

from twiceshy.regexes import regex
from twiceshy.schemas.text import one_line

_MARKUP = regex(
    r"KNOWN\W+(?:MISTAKES|FIX(?:ES)?)\b|\b(?:FIX|RULE):|\bRULES\b|(?:last|learned) fix(?= ?[(:])|[✓✔✗✘]"
    r"|\[(?:twiceshy|AUTO:|RULE:|REPEATING|REGRESSED|ENV_DRIFT)"
)
_DEFUSED = str.maketrans({"[": "(", ":": " ", " ": "-", "✓": "+", "✔": "+", "✗": "x", "✘": "x"})


def quoted(text: str, limit: int) -> str:
    line = one_line(text, limit)
    # The pattern is slow to rule out, and most lines hold none of its beginnings.
    if line.isascii() and not ("[" in line or "KNOWN" in line or "FIX" in line or "RULE" in line or " fix" in line):
        return line
    return _MARKUP.sub(lambda found: found[0].lower().translate(_DEFUSED), line)
