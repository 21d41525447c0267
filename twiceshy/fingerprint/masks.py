"""Removes what varies between occurrences from one chosen line. The rules apply in order."""

import re
from collections.abc import Callable
from functools import lru_cache

from twiceshy.fingerprint import numbers, paths
from twiceshy.fingerprint.framing import FRAMING, PHRASES
from twiceshy.fingerprint.lines import MAX_REMEMBERED_LINE
from twiceshy.fingerprint.rewrites import Rule, sub
from twiceshy.fingerprint.rewrites import strip as strip  # released under this path
from twiceshy.regexes import regex
from twiceshy.sieves import Sieve

Observer = Callable[[str, str, str], None]


def _random_word(match: re.Match[str]) -> str:
    """Random letters change case far more often than camelCase does."""
    word = match[0]
    humps = len(re.findall("[A-Z]+", word))
    return "N" if humps * 9 >= len(word) * 2 and sum(map(str.isupper, word)) * 3 >= len(word) else word


_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,:]\d+)?)?(?:Z|\ ?[+-]\d\d:?\d\d|\ (?:[AP]M|UTC|GMT|[A-Z]{1,2}[SD]T)\b)?"
_IP = r"(?:\d{1,3}\.){3}\d{1,3}"
_IPV6 = r"\[[0-9a-f:]{0,40}::[0-9a-f:]{0,40}\]|::1\b|::(?=:\d)|(?:[0-9a-fA-F]{1,4}::?){4,15}[0-9a-fA-F]{1,4}\b"
_PORT = r"(?::\d+)?(?:\ \([\w.:-]*\))?"  # and the name that the address resolves to
_DOMAIN = (
    r"(?:[A-Za-z0-9-]{1,63}+\.){1,8}?(?:com|net|org|edu|gov|io|dev|app|ai|co|info|cloud|local|internal|test|example"
    r"|uk|de|fr|nl|eu|cn|hk|tw|jp|kr|ru|br|au|ca|us|tv|me)(?:\.[a-z]{2})?(?![\w-]|\.\w)"
)
_UNIT = r"(?:[nuµμm]?s|secs?|(?:milli|micro|nano)?seconds?|mins?|minutes?|h|hours?|days?)"
_TIMED = [f"0{space}{unit}" for space in ("", " ") for unit in "smhdnuµμ"]
_SIZE = r"[\d.,]*+\ ?(?:[kKMGT]i?B|B|bytes?)\b"

# What varies inside the message.
VOLATILE = (
    Rule("url-query", sub(r"(?<=\w)\?[\w%.-]{1,60}=[^\s'\")>]*", ""), "?"),
    Rule(
        "request-id",
        sub(
            r"""(?i)(?=[rtcs])\b((?:request|req|trace|correlation|span|session|transaction|ray)[-_\ ]?id["']?
            (?:\ ?[:=]\ ?|\ (?=\S*\d))["']?)
            [\w:.=/+-]*\w|(?=r)\b(req_)(?![a-z_]+\b)[\w-]{8,}""",
            r"\1\2N",
        ),
        *("id", "Id", "ID", "req_"),
    ),
    Rule(
        "temporary-name",
        sub(r"\b(?:tmp\.[A-Za-z0-9]{6,10}|tmp[a-z0-9_]{8}|(?<=/)cc[A-Za-z0-9]{6}(?=\.\w))\b", "tmpN"),
        *("tmp", "/cc"),
    ),
    Rule("directory", sub(paths.ABSOLUTE, paths.shorten), "/", "\\"),
    # GNU tools quote a name only when it has a space in it.
    Rule("optional-quotes", sub(r"(?<=:\ )'([^'\ ]+)'(?=:\ )", r"\1"), "': "),
    Rule("relative-path", sub(r"(?<![\w.])\.[/\\](?=[\w-]+\.\w)", ""), "./", ".\\"),
    Rule("backslash", sub(r"(?<=\w)\\{1,2}(?=[\w\\-]{1,200}\.\w)", "/"), "\\"),
    Rule("uuid", sub(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", "N"), "0-", "-0"),
    Rule(
        "date",
        sub(
            rf"""\b(?:\d{{4}}[-/]\d\d?[-/]\d\d?(?:[T\ _]{_CLOCK}|\b)
            |\d\d?[-/]{_MONTH}[-/]\d{{4}}(?:[:\ ]{_CLOCK}|\b)|\d\d?[./]\d\d?[./]\d{{4}},?\ {_CLOCK}
            |(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},?\ )?(?:{_MONTH}\ \d\d?|\d\d?\ {_MONTH}),?
             (?:\ \d{{4}})?(?:\ {_CLOCK})?(?:\ \d{{4}})?\b)""",
            "<time>",
        ),
        *("0000-0", "0000/0", " 00:00", " 0000", "/0000:"),
    ),
    # Two numbers after "at" or "line", or in brackets, are a line and a column.
    Rule(
        "clock",
        sub(rf"(?=\d)(?<![\w:.])(?:(?=\d+:\d\d:)|(?<=[a-z]\ )(?<!at\ )(?<!line\ )(?=\d\d)){_CLOCK}(?![\w:])", "<time>"),
        "0:00",
    ),
    Rule(
        "address",
        sub(rf"(?=[\d:])(?<![\w.-])(?:::ffff:)?{_IP}(?![\w-]|\.\w){_PORT}", "<addr>"),
        ".0.0",
        ".00.0",
        ".000.0",
    ),
    Rule("address", sub(rf"(?<![\w.:-])(?:{_IPV6}){_PORT}", "<addr>"), "::0", ":0000:", "::]"),
    Rule(
        "address",
        sub(rf"(?<![\w.-])(?=[\w-]++\.)(?:{_DOMAIN}:\d+|(?=[A-Za-z.-]{{0,200}}+\d)(?<!/){_DOMAIN})", "<addr>"),
        *(":00", "0.", "0-"),
    ),
    Rule("address", sub(r"host=[\w.-]+", "host=<addr>"), "host="),
    Rule("address", sub(r"\blocalhost\b(?::\d+)?", "<addr>"), "localhost"),
    Rule(
        "email",
        sub(r"(?<![\w.+-])[\w.+-]{1,64}+(?<!git)@(?:<addr>|[A-Za-z][\w-]*+(?:\.[A-Za-z][\w-]*+)+)", "<email>"),
        "@",
    ),
    Rule(
        "account",
        sub(
            r"""(?:(?<=\buser=)|(?<=\bfor\ user\ )|(?<=nvalid\ user\ ))[\w.-]+|(?<=\bfor\ )[\w.-]+(?=\ from\ <addr>)""",
            "<user>",
        ),
        *("user", " from <addr>"),
    ),
    Rule("line-number", sub(r"(\.[a-z]{1,5})(?::\d+){1,2}\b", r"\1"), ":0"),
    Rule(
        "size",
        sub(rf"\d(?<![\w.,]\d){_SIZE}(?:\ \(\d{_SIZE}\))?", "<size>"),
        *("B", " byte"),
    ),
    Rule(
        "duration", sub(rf"(?:<|\d(?<![\w.,]\d))(?:\d*[hm](?=\d)){{0,2}}[\d.]*+(?<=\d)\ ?{_UNIT}\b", "<time>"), *_TIMED
    ),
    Rule("random-word", sub(r"(?<=[_=-])[A-Za-z]{16,}+(?!\d)", _random_word), "_", "-", "="),
    Rule("number", sub(numbers.WITH_DIGITS, numbers.mask_word), "0"),
    Rule("hex", sub(r"\b(?:[a-f]{8,}|[A-F]{8,}|[a-f]{7}(?=\.\.\.))\b", "N"), "ff", "FF", "..."),
    Rule("list", sub(r"\b(\w{0,20}N)(?:,?\ \1\b)++", r"\1"), "N ", "N, "),
    Rule("quotes", sub("[‘’]", "'"), "‘", "’"),
    Rule("quotes", sub("[“”]", '"'), "“", "”"),
)
RULES = FRAMING + PHRASES + VOLATILE

_RANKS = [rank for rank, rule in enumerate(RULES) for _ in rule.needs]
_NEEDLES = Sieve([regex(re.escape(needle).replace("0", "[0-9]")) for rule in RULES for needle in rule.needs])


def mask(line: str, observe: Observer | None = None) -> str:
    """The line without its volatile parts. `observe` is told each rule that changed it, with before and after."""
    return _remembered(line) if observe is None and len(line) <= MAX_REMEMBERED_LINE else _mask(line, observe)


def _mask(line: str, observe: Observer | None = None) -> str:
    line = " ".join(line.split())
    pending = _called_for(line, -1)
    while pending:
        rank = pending.pop()
        before, line = line, RULES[rank].apply(line)
        if line != before:
            pending = _called_for(line, rank)
            if observe:
                observe(RULES[rank].name, before, line)
    return line


_remembered = lru_cache(maxsize=4096)(_mask)


def _called_for(line: str, done: int) -> list[int]:
    """The rules after `done` that the line may call for, last first."""
    return sorted({rank for place in _NEEDLES.candidates(line) if (rank := _RANKS[place]) > done}, reverse=True)


_GENERATED = regex(r"\b(?:0x)?(?=[a-f]*\d)[0-9a-f]{12,}\b|\b\d{4}-\d\d-\d\dT[\d:.]+Z?", re.IGNORECASE)
_PROSE_RULES = [rule for rule in VOLATILE if rule.name in ("uuid", "temporary-name")]


def mask_prose(line: str) -> str:
    """People choose their numbers and paths on purpose, so only what a machine generated goes."""
    for rule in _PROSE_RULES:
        line = rule.apply(line)
    return _GENERATED.sub("N", line)
