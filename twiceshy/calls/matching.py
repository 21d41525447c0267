"""Whether a call is one that a person's rule names. Text that a call only carries, such as a message, is no call."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from twiceshy.calls import programs, shell, sql
from twiceshy.calls.call import ParsedCall
from twiceshy.calls.effects import Effect, words
from twiceshy.fingerprint.tools import EDIT, READ, SHELL, family
from twiceshy.regexes import regex

_ONLY_PRINT = words("echo printf grep egrep rg ag man which type help")
_SQL_CLIENTS = words("psql mysql mariadb sqlite3 duckdb sqlcmd clickhouse-client bq")
_MESSAGE_OPTIONS = words("-m -am --message --title --body")
_SAME_OPTION = {"--force": "-f", "--recursive": "-r", "-R": "-r"}
_CLUSTER = regex(r"-[A-Za-z]{2,4}")
_SUBSTITUTION = regex(r"\$\(([^()]*)\)")


def can_match(match: str) -> bool:
    return any(command.words or command.env for command in _wanted(match))


def matches(match: str, call: ParsedCall, tool: str | None = None) -> bool:
    """With `tool`, only that tool's calls match, and any of their arguments may hold the words."""
    if tool and family(tool) != call.family:
        return False
    if call.language == "sql":
        return _in_query(match, call.body)
    if call.language == "shell":
        return _in_line(match, call.body)
    if call.family in (READ, EDIT):
        return _is_path(match) and match in call.path
    whole_words = re.compile(rf"(?<![\w-]){re.escape(' '.join(match.split()))}(?![\w-])")
    texts = [call.tool, *(" ".join(value.split()) for value in _values(call.args))]
    return any(map(whole_words.search if tool and call.family != SHELL else whole_words.match, texts))


@lru_cache(maxsize=1024)
def _wanted(match: str) -> list[shell.Command]:
    return shell.split(match.strip())


def _in_line(match: str, line: str) -> bool:
    commands, wanted = _commands(line), _wanted(match)
    # One iterator for all, so that `curl | sh` takes its commands in that order.
    rest = iter(commands)
    if wanted and all(any(_is_like(one, command) for command in rest) for one in wanted):
        return True
    return any(_in_query(match, word) for one in commands if one.name in _SQL_CLIENTS for word in one.words[1:])


@lru_cache(maxsize=1)
def _commands(line: str) -> list[shell.Command]:
    """A line that is too long to read whole must not slip past a rule, so it is read in pieces."""
    commands = shell.split(line) or [
        command for piece in re.split(r"\n|&&|;", line) for command in shell.split(piece[: shell.MAX_CHARS].strip())
    ]
    typed = (word for command in commands for word in (*command.env, *command.typed) if word[:1] != "'")
    return [*commands, *(one for word in typed for inner in _SUBSTITUTION.findall(word) for one in shell.split(inner))]


def _is_like(wanted: shell.Command, command: shell.Command) -> bool:
    if not (set(wanted.env) <= set(command.env) and set(wanted.wrappers) <= set(command.wrappers)):
        return False
    if len(wanted.words) == 1 and wanted.program in command.wrappers:
        return True
    operands = [word for word in wanted.words if not _is_option(word)]
    if not _options(wanted.words) <= _options(command.words):
        return False
    if operands and operands[0] in (command.program, command.name):
        return _has_operands(operands[1:], command.words[1:])
    if command.name in _ONLY_PRINT:
        return False
    # It may leave the program out, as `push --force`, `.env` and `prod` do.
    if len(wanted.words) == 1 and operands and not _is_path(operands[0]):
        given = (word for before, word in pairwise(command.words) if before not in _MESSAGE_OPTIONS)
        return operands[0] in given and programs.effect(command) is not Effect.LOOK
    return _has_operands(operands, command.words[1:])


def _has_operands(wanted: Sequence[str], given: Sequence[str]) -> bool:
    """In order. The first is the subcommand, so only options and their values may come before it."""
    found = 0
    for place, word in enumerate(given):
        if found == len(wanted):
            break
        if word == wanted[found] or (_is_path(wanted[found]) and _is_within(wanted[found], word)):
            found += 1
        elif not found and not (_is_path(wanted[0]) or _is_option(word) or (place and _is_option(given[place - 1]))):
            return False
    return found == len(wanted)


def _is_within(path: str, word: str) -> bool:
    is_whole = re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", word)
    return len(path) > 2 and " " not in word and is_whole is not None


def _options(given: Sequence[str]) -> set[str]:
    """`-rf`, `-fr` and `--recursive --force` are the same, and `--name=value` is a `--name` too."""
    found = set()
    for word in given:
        if word == "--":
            break
        if _is_option(word):
            found |= {f"-{letter}" for letter in word[1:]} if _CLUSTER.fullmatch(word) else {word, word.split("=")[0]}
    return {_SAME_OPTION.get(option, option) for option in found}


def _is_option(word: str) -> bool:
    return len(word) > 1 and word[0] == "-" and " " not in word


def _is_path(word: str) -> bool:
    return "/" in word or "." in word


def _in_query(match: str, query: str) -> bool:
    wanted = " ".join(sql.Query(match).tokens)
    return bool(wanted) and f" {wanted} " in f" {' '.join(sql.Query(query).tokens)} "


def _values(args: Any) -> Iterator[str]:
    if isinstance(args, dict | list):
        for item in args.values() if isinstance(args, dict) else args:
            yield from _values(item)
    elif args is not None:
        yield str(args)
