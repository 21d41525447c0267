"""Removes what varies between occurrences from one chosen line. The rules apply in order."""

import re
from collections.abc import Callable
from functools import partial

from twiceshy.fingerprint import numbers, paths
from twiceshy.fingerprint.bodies import summarise_inline_json

Replacement = str | Callable[[re.Match[str]], str]
Observer = Callable[[str, str, str], None]


class Rule:
    """One rewrite. It runs only on a line that holds one of `needs`, and a digit if `digits` is set."""

    __slots__ = ("apply", "digits", "name", "needs")

    def __init__(self, name: str, apply: Callable[[str], str], *needs: str, digits: bool = False) -> None:
        self.name, self.apply, self.needs, self.digits = name, apply, needs or ("",), digits


def sub(pattern: str | re.Pattern[str], replacement: Replacement) -> Callable[[str], str]:
    return partial((re.compile(pattern, re.VERBOSE) if isinstance(pattern, str) else pattern).sub, replacement)


def strip(pattern: str) -> Callable[[str], str]:
    """Removes a prefix, unless it is the whole line."""
    match = re.compile(pattern, re.VERBOSE).match
    return lambda line: (found := match(line)) and line[found.end() :] or line  # noqa: RUF021


def _random_word(match: re.Match[str]) -> str:
    """Random letters change case far more often than camelCase does."""
    word = match[0]
    humps = len(re.findall("[A-Z]+", word))
    return "N" if humps * 9 >= len(word) * 2 and sum(map(str.isupper, word)) * 3 >= len(word) else word


_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,:]\d+)?)?(?:Z|\ ?[+-]\d\d:?\d\d|\ (?:[AP]M|UTC|GMT|[A-Z]{1,2}[SD]T)\b)?"
_IP = r"(?:\d{1,3}\.){3}\d{1,3}"
_DOMAIN = (
    r"(?:[A-Za-z0-9-]{1,63}+\.){1,8}?(?:com|net|org|edu|gov|io|dev|app|ai|co|info|cloud|local|internal|test|example"
    r"|uk|de|fr|nl|eu|cn|hk|tw|jp|kr|ru|br|au|ca|us|tv|me)(?:\.[a-z]{2})?(?![\w-]|\.\w)"
)
_UNIT = r"(?:[nuµμm]?s|secs?|(?:milli|micro|nano)?seconds?|mins?|minutes?|h|hours?|days?)"
_SIZE = r"\d[\d.,]*+\ ?(?:[kKMGT]i?B|B|bytes?)\b"

# What surrounds the message: who printed it, and where in a file it arose.
FRAMING = (
    Rule("json", summarise_inline_json, '{"'),
    Rule(
        "log-level",
        strip(
            r"""(?:(?:\[[^\]]{0,60}\]|\d+|-\ [\w.:-]{1,60}\ -|[\w.-]{1,60}\ [-|]|[-|])\ ){0,4}
            (?:\[(?i:error|fatal|critical)\]|(?:ERROR|FATAL|CRITICAL|SEVERE)\b(?::[\w.]+:(?!\ ))?(?!\ \d))[\ :|-]*"""
        ),
        *("ERROR", "FATAL", "CRITICAL", "SEVERE", "[error]"),
    ),
    Rule("log-fields", strip(r"""(?:(?:time|ts|level|lvl)=(?:"[^"]*"|\S+)\ )+"""), "level=", "lvl="),
    Rule("npm", strip(r"npm\ (?:error|ERR!)\ (?:enoent\ )?"), "npm "),
    Rule(
        "shell",
        strip(
            r"""(?:[^:]{1,300}|[A-Z]:[^:]{1,300}):\ (?:(?:-c|eval):\ )?(?:line\ \d+|\d+):\ (?:\d+\ (?=[A-Z]))?
            |(?:/[\w/]+/|-)?(?:ba|z|da|k)?sh:(?:\d+:)?\ """
        ),
        *("sh:", ": line ", ": not found"),
    ),
    Rule(
        "command-not-found",
        sub(r"^(?:command\ not\ found:\ (\S+)|(\S+):\ not\ found)$", r"\1\2: command not found"),
        "not found",
    ),
    Rule(
        "position",
        strip(
            r"""(?:psql:)?(?:(?:[A-Z]:[\\/]|\.{0,2}/)[^:]{1,400}?|[^\s:]{1,400}?)
            (?:(?<=file)|(?<=\.\w)|(?<=\.\w\w)|(?<=\.\w\w\w)|(?<=\.\w\w\w\w))
            (?::\d+(?::\d+)?|\(\d+,\d+\))(?::in\ [`'][^']*')?(?::|\ -)\ """
        ),
        *(": ", " - "),
        digits=True,
    ),
    Rule(
        "error-label",
        strip(r"""(?:PHP\ |Uncaught\ |Exception\ in\ thread\ "[^"]*"\ |(?:Error|error|ERROR):\ |\(error\)\ )+"""),
        *("rror", "ERROR", "PHP ", "Uncaught ", "Exception in"),
    ),
)

# What varies inside the message.
VOLATILE = (
    Rule("url-query", sub(r"(?<=\w)\?[\w%.-]{1,60}=[^\s'\")>]*", ""), "?"),
    Rule(
        "request-id",
        sub(
            r"""(?i)\b((?:request|req|trace|correlation|span|session|transaction|ray)[-_\ ]?id["']?(?:\ ?[:=]\ ?|\ (?=\S*\d))["']?)
            [\w:.=/+-]*\w|\b(req_)\w{8,}""",
            r"\1\2N",
        ),
        *("id", "Id", "ID", "req_"),
    ),
    Rule(
        "temporary-name",
        sub(r"\b(?:tmp\.[A-Za-z0-9]{6,10}|tmp[a-z0-9_]{8}|(?<=/)cc[A-Za-z0-9]{6}(?=\.\w))\b", "tmpN"),
        *("tmp", "/cc"),
    ),
    Rule("search-path", sub(r"\ \((?:@INC\ \w+(?:\ checked)?:|include_path=)[^)]*\)?", ""), "(@INC", "(include_path"),
    Rule("directory", sub(paths.ABSOLUTE, paths.shorten), "/", "\\"),
    Rule("relative-path", sub(r"(?<![\w.])\.[/\\](?=[\w-]+\.\w)", ""), "./", ".\\"),
    Rule("backslash", sub(r"(?<=\w)\\{1,2}(?=[\w\\-]{1,200}\.\w)", "/"), "\\"),
    Rule("uuid", sub(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", "N"), "-", digits=True),
    Rule(
        "time",
        sub(
            rf"""(?<![\w:.])(?:\d{{4}}[-/]\d\d?[-/]\d\d?(?:[T\ _]{_CLOCK})?|{_CLOCK}(?![\w:])
            |(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},?\ )?(?:{_MONTH}\ \d\d?|\d\d?\ {_MONTH}),?
             (?:\ \d{{4}})?(?:\ {_CLOCK})?(?:\ \d{{4}})?\b)""",
            "<time>",
        ),
        digits=True,
    ),
    Rule(
        "address",
        sub(
            rf"""(?<![\w.-])(?:
              (?:(?:::ffff:)?{_IP}(?![\w-]|\.\w)|localhost\b|\[[0-9a-f:]*::[0-9a-f:]*\]|(?<!:)::1\b)(?::\d+)?(?:\ \([\w.:-]*\))?
            | {_DOMAIN}:\d+ | (?=[A-Za-z.-]{{0,200}}+\d)(?<!/){_DOMAIN} | (?<=host=)[\w.-]+
            | (?:[0-9a-fA-F]{{1,4}}::?){{4,15}}[0-9a-fA-F]{{1,4}}\b)""",
            "<addr>",
        ),
        *(".", ":", "host"),
        digits=True,
    ),
    Rule("address", sub(r"\blocalhost\b", "<addr>"), "localhost"),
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
    Rule("line-number", sub(r"(?<=\.[a-z])([a-z]{0,4})(?::\d+){1,2}\b", r"\1"), ":", digits=True),
    Rule(
        "quantity",
        sub(
            rf"(?<![\w.,])(?:(?P<size>{_SIZE}(?:\ \({_SIZE}\))?)|<?(?:\d+[hm]){{0,2}}\d[\d.]*+\ ?{_UNIT}\b)",
            lambda match: "<size>" if match["size"] else "<time>",
        ),
        digits=True,
    ),
    Rule("random-word", sub(r"(?<![A-Za-z0-9])(?=[a-z]*[A-Z])[A-Za-z]{16,}+(?!\d)", _random_word), "_", "-", "="),
    Rule("number", sub(numbers.WITH_DIGITS, numbers.mask_word), digits=True),
    Rule("hex", sub(r"\b(?:[a-f]{8,}|[A-F]{8,})\b", "N"), "ff", "FF"),
    Rule("list", sub(r"\b(\w{0,20}N)(?:,?\ \1\b)++", r"\1"), "N ", "N, "),
    Rule("quotes", sub("[‘’]", "'"), "‘", "’"),
)
RULES = FRAMING + VOLATILE

_HAS_DIGIT = re.compile("[0-9]").search
# One flat row per guard: on a short line, looping costs more than matching.
_GUARDS = {
    digits: [(needle, rule) for rule in RULES if digits or not rule.digits for needle in rule.needs]
    for digits in (False, True)
}


def mask(line: str, observe: Observer | None = None) -> str:
    """The line without its volatile parts. `observe` is told each rule that changed it, with before and after."""
    line = " ".join(line.split())
    last = None
    for needle, rule in _GUARDS[_HAS_DIGIT(line) is not None]:
        if needle in line and rule is not last:
            last, before, line = rule, line, rule.apply(line)
            if observe and line != before:
                observe(rule.name, before, line)
    return line


_GENERATED = re.compile(r"\b(?:0x)?(?=[a-f]*\d)[0-9a-f]{12,}\b|\b\d{4}-\d\d-\d\dT[\d:.]+Z?", re.IGNORECASE)
_PROSE_RULES = [rule for rule in VOLATILE if rule.name in ("uuid", "temporary-name")]


def mask_prose(line: str) -> str:
    """People choose their numbers and paths on purpose, so only what a machine generated goes."""
    for rule in _PROSE_RULES:
        line = rule.apply(line)
    return _GENERATED.sub("N", line)
