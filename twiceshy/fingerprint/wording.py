"""What English words say about an error: that something is wrong, and whether they tell what."""

import string

from twiceshy.regexes import regex

# Words that make a line a complaint. Apostrophes are kept; other punctuation separates words.
COMPLAINT_WORDS = frozenset(
    """
    error errors exception fatal panic panicked failed failure fails fail failing aborted abort crashed killed
    cannot can't couldn't unable doesn't isn't didn't don't won't not never must denied refused rejected forbidden
    unauthorized invalid illegal bad wrong malformed corrupt corrupted broken incorrect incompatible mismatch
    unknown unrecognized unrecognised unsupported unexpected unterminated unmatched unbound unresolved unreachable
    unavailable undefined undeclared uninitialized missing expected expecting required requires ambiguous duplicate
    already conflict violates exceeded exceeds exhausted overflow timeout timed expired deadlock insufficient too
    segmentation terminated corruption detected died assertion locked busy such reset unmet inconsistent
    enoent eacces eperm eexist eisdir enotdir enospc econnrefused econnreset etimedout eaddrinuse enotfound eresolve
    """.split()  # noqa: SIM905
)
_COMPLAINT_PHRASES = regex(
    r" (?:is a directory|file exists|out of |by zero|read-only|nothing to |in use|problem occurred|(?<=: )no \w)"
)
_NOTHING_WRONG = regex(
    r"\b(?:0|no|without) (?:errors?|failures?|fail(?:ed)?)\b|\b(?:errors?|failures?|failed)[:=] ?0\b"
)
# Names such as error_page.c or --fail-fast hold these words and complain of nothing, so _ - / . do not separate.
_BREAKS = "".join(set(string.punctuation) - set("'_-/.=")).encode()
_SEPARATORS = bytes.maketrans(_BREAKS, b" " * len(_BREAKS))

# What systems, networks and parsers say about anything at all, as in "connection refused" or "unexpected end of input".
_STOCK_WORDS = COMPLAINT_WORDS | frozenset(
    """
    a an the this that it its is was are were be been has have had do does did could can will would no of to in on at
    by for from with and or as out up while due any one more many some other your you n addr path time size errno os
    file files directory folder exist exists found find open read write create stat access permission permitted allowed
    operation device resource space left disk memory full empty system module procedure argument value type
    connection connect dial tcp udp host peer network server service remote address name known request response status
    code exit signal context deadline canceled cancelled closed temporarily temporary internal gateway http get post
    end input eof token character syntax line column position format data json use supported available valid caused
    option flag command only named
    """.split()  # noqa: SIM905
)
_WORD = regex(r"[A-Z]?[a-z]+(?:'[a-z]+)?|[A-Z]+(?![a-z])")
_NAME = regex(r"""(?<!\w)['"`](?!<|N\b)[^\s'"`]|[A-Za-z][_./][A-Za-z]""")
_MIXED_CASE = regex("[a-z][A-Z]")
_CLASS = regex(r"(?<![\w.$])[\w.$]++(?:(?<=Error)|(?<=Exception))")


def complains(text: str) -> bool:
    """Whether the text is worded like an error."""
    lowered = text.lower().replace("’", "'")
    if "error" in lowered or "fail" in lowered:
        lowered = _NOTHING_WRONG.sub("", lowered)
    words = f"{lowered} ".replace(". ", " ").encode(errors="replace").translate(_SEPARATORS).decode().split()
    return not COMPLAINT_WORDS.isdisjoint(words) or _COMPLAINT_PHRASES.search(f": {lowered.lstrip()}") is not None


def names_something(text: str) -> bool:
    """Whether the text holds a quoted word, a file or an identifier, other than its exception's class."""
    return _NAME.search(_CLASS.sub("", text)) is not None


def is_specific(text: str) -> bool:
    """Whether the text could be understood alone, which "Permission denied" cannot."""
    own = own_words(text)
    return len(own) >= 2 or names_something(text) or bool(own and _MIXED_CASE.search(_CLASS.sub("", text)))


def own_words(text: str) -> set[str]:
    """The words that are neither stock nor an exception's class."""
    return set(map(str.lower, _WORD.findall(_CLASS.sub("", text)))) - _STOCK_WORDS


def is_closed(text: str) -> bool:
    """Whether the text ends outside double quotes and brackets."""
    return text.count('"') % 2 == 0 and all(text.count(one) <= text.count(other) for one, other in ("()", "[]", "{}"))
