"""Task runners and build tools print other programs' output inside their own."""

import re
from collections import Counter

from twiceshy.regexes import regex

# mise and concurrently, turbo, pnpm, BuildKit, Cloud Build.
_TASK = regex(
    r"""\ *+\[(?!(?:error|warn|warning|info|debug|trace|notice|fatal|crit|emerg)\])[a-z\d@][\w:@/.-]{0,60}+\](?:\ |$)
    | [a-z@][\w@/.-]{0,60}+:[a-z][\w-]{0,30}+(?::[a-z][\w-]{0,30}+)*+:(?:\ |$)
    | [\w.-]{1,60}+/[\w/.-]{1,60}+\ [a-z][\w-]{0,30}+(?::[\w-]{1,30}+)?:(?:\ |$)
    | (?P<seconds>\d{1,4}\.\d{1,3})(?:\ |$)
    | Step\ \#\d+(?:\ -\ "[^"]{1,60}")?:(?:\ |$)""",
    re.VERBOSE,
)
_ANY_TASK = regex(rf"\n(?:{_TASK.pattern})", re.VERBOSE | re.MULTILINE)
_LINES_OF_A_TASK = 3


def without_task_names(lines: list[str]) -> list[str]:
    """Removes a name that opens many lines, or a command. On one or two lines it may be part of the message."""
    if not _ANY_TASK.search("\n".join(["", *lines])):
        return lines
    named = [(number, found) for number, found in enumerate(map(_TASK.match, lines)) if found]
    counts: Counter[str] = Counter()
    for _, found in named:
        counts[_name(found)] += _LINES_OF_A_TASK if found.string.startswith("$ ", found.end()) else 1
    lines = lines.copy()
    for number, found in named:
        if counts[_name(found)] >= _LINES_OF_A_TASK:
            lines[number] = lines[number][found.end() :]
    return lines


def _name(found: re.Match[str]) -> str:
    return found.lastgroup or found[0].strip()


def without_quotation(lines: list[str]) -> list[str]:
    """Output that was quoted whole, as in a mail or a comment."""
    if all(line.startswith(">") for line in lines if line):
        return [line[1:].removeprefix(" ") for line in lines]
    return lines
