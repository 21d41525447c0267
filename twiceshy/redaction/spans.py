"""What the finders share: the text under search, and how far a value in it reaches."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

REDACTED = "[REDACTED]"

# Spelled out, since importing `string` compiles a pattern.
LETTERS_AND_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

Span = tuple[int, int]

# A word starts here, although an escape or a colour code may end in a letter just before it.
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%3D)|(?<=%20)|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"
# A quote, after as many backslashes as the strings around it call for.
QUOTE = r"""(\\{0,8}+)(["'`])"""
# Punctuation ends a bare value only where what follows shows that it is no part of it.
BARE = r"""(?x)(?:
    [^\s\x00-\x1f"'`\\,;&<)\]}]
  | \\(?![nrt"'\\]|x1b|u001b)
  | ["'`](?=\w)
  | [,;&](?![\s"'&]|\\|$|[\w.-]{1,40}[=:]|\w{1,20}\ \w{1,20}=)
  | [)\]}](?=[\w!@\#$%^*(])
  | <(?!/)
)+"""
_REFERENCE = (
    r"\$[A-Z_]{2}[A-Z_0-9]*|\$\{[A-Za-z_]\w*\}?|\$\{\{.*|\$\(.*|%[A-Z_]+%|%s|\{\{.*|\{[a-z_.]*\}?|<[a-zA-Z_ -]+>"
)


class Search:
    """A text, and the places where a cue was seen in it. In a name, what only looks like a secret counts as one."""

    __slots__ = ("cues", "is_name", "text")

    def __init__(self, text: str, cues: Sequence[int] = (), is_name: bool = False) -> None:
        self.text, self.cues, self.is_name = text, cues, is_name


Finder = Callable[[Search], Iterator[Span]]
# A finder runs only if one of its cues is in the text. A cue is a word in lower case, and may end in one `(?=...)` that
# rules out its ordinary uses. It holds nothing that JSON may escape, so it is found in a document's raw text too.
Rule = tuple[tuple[str, ...], Finder]


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use, so that a hook with nothing to redact never pays for it."""
    return re.compile(pattern)


def is_placeholder(value: str) -> bool:
    """Nothing, or a reference to a secret that is kept elsewhere."""
    return not value or value == REDACTED or bool(compiled(_REFERENCE).fullmatch(value))


def is_exposed(text: str, span: Span) -> bool:
    return not text.startswith(REDACTED, span[0]) and not is_placeholder(text[span[0] : span[1]])


def matching(pattern: str, accept: Callable[[str], object] = bool, needs: str = "") -> Finder:
    """Finds the last group of `pattern` that matched, or all of the match if it has no groups.

    Every match holds `needs`, which spares the search where the rule's cues are common words.
    """

    def find(search: Search) -> Iterator[Span]:
        for found in compiled(pattern).finditer(search.text) if needs in search.text else ():
            group = found.lastindex or 0
            if is_exposed(search.text, found.span(group)) and accept(found[group]):
                yield found.span(group)

    return find


def lines_with(sign: Callable[[int], re.Match[str] | re.Match[bytes] | None], text: str) -> Iterator[Span]:
    """The lines that a slow pattern need be tried on. `sign` is a quick search from a given place."""
    end = 0
    while found := sign(end):
        start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.end()) + 1 or len(text)
        yield start, end


def inside_quotes(opening: re.Match[str]) -> Span:
    """The value after a match of `QUOTE`. It ends at a quote that is escaped as deeply, else with its line."""
    depth, text, start = len(opening[1]), opening.string, opening.end()
    for found in compiled(rf"(?<!\\)(\\*+){opening[2]}|[\r\n]").finditer(text, start):
        if found[1] is None:
            return start, found.start()
        if len(found[1]) % (2 * depth + 2) == depth:
            return start, found.end() - 1 - depth
    return start, len(text)


def hidden(text: str, spans: Sequence[Span]) -> str:
    """The text with these spans replaced. They are in order and apart."""
    pieces, done = [], 0
    for start, end in spans:
        pieces += [text[done:start], REDACTED]
        done = end
    return "".join(pieces) + text[done:]
