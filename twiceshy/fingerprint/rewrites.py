"""A named rewrite of one line."""

import re
from collections.abc import Callable

from twiceshy.regexes import regex

Replacement = str | Callable[[re.Match[str]], str]


class Rule:
    """One rewrite. It runs only on a line that holds one of `needs`, in which 0 stands for any digit."""

    __slots__ = ("apply", "name", "needs")

    def __init__(self, name: str, apply: Callable[[str], str], *needs: str) -> None:
        self.name, self.apply, self.needs = name, apply, needs


def sub(pattern: str | re.Pattern[str], replacement: Replacement) -> Callable[[str], str]:
    wanted = regex(pattern, re.VERBOSE) if isinstance(pattern, str) else pattern
    return lambda line: wanted.sub(replacement, line)


def strip(pattern: str) -> Callable[[str], str]:
    """Removes a prefix, unless it is the whole line."""
    prefix = regex(pattern, re.VERBOSE)
    return lambda line: (found := prefix.match(line)) and line[found.end() :] or line  # noqa: RUF021
