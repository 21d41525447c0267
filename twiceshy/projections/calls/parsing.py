"""A call as the guard and the learner see it. Each part is worked out once, and only when something asks."""

import shlex
from hashlib import blake2b
from typing import Any

from msgspec import json

from twiceshy.projections.calls import shell, sql
from twiceshy.projections.calls.effects import Effect, Need, effect_of_name
from twiceshy.schemas.events import Failure, Success
from twiceshy.schemas.text import args_text

MAX_NEEDS = 8
_MAX_NAME_CHARS = 200
_CACHE_CHARS = 4 << 20
_ENTRY_CHARS = 600

BODY_KEYS = ("command", "cmd", "query", "sql", "code", "script")
_PATH_KEYS = ("file_path", "path", "filepath", "filename", "file", "absolute_path", "notebook_path")
# What an agent says about a command changes nothing about what the command does.
_REMARKS = frozenset({"description", "explanation", "justification", "thought"})


class ParsedCall:
    """`body` is the command line, query or code, if the call has one. `id` is the same for the same call."""

    __slots__ = ("_members", "_needs", "_query", "args", "body", "commands", "effect", "id", "language", "size", "tool")

    def __init__(self, tool: str, args: Any, text: str) -> None:
        self.tool, self.args, self.size = tool, args, len(text)
        self.id = blake2b(f"{tool}\n{text}".encode(errors="replace"), digest_size=8).hexdigest()
        key, self.body = _body(args)
        self.commands: list[shell.Command] = []
        self.language = ""
        self._needs: list[Need] | None = None
        self._members: set[tuple[Need, str]] | None = None
        self._query: sql.Query | None = None
        self.effect = self._read(key)

    @property
    def path(self) -> str:
        """The file that a structured call names."""
        if isinstance(self.args, dict):
            for key in _PATH_KEYS:
                if isinstance(value := self.args.get(key), str):
                    return value[-_MAX_NAME_CHARS:]
        return ""

    @property
    def needs(self) -> list[Need]:
        if self._needs is None:
            found = self._find_needs()
            if len(found) > 1 or self.size > _MAX_NAME_CHARS:
                found = [need for need in dict.fromkeys(found) if len(need.name) <= _MAX_NAME_CHARS][:MAX_NEEDS]
            self._needs = found
        return self._needs

    @property
    def query(self) -> sql.Query:
        self._query = self._query or sql.Query(self.body)
        return self._query

    def uses(self, need: Need, member: str) -> bool:
        """Whether the call names this column of a table or option of a command. The empty member is the whole."""
        if not member:
            return True
        if self._members is None:
            self._members = self.query.columns() if self.language == "sql" else self._options()
        return (need, member) in self._members

    def written(self) -> list[str]:
        """The files that the call is seen to write."""
        paths = [self.path] if self.path else []
        for command in self.commands:
            paths += command.written
            if not command.written and command.effect is Effect.WRITE:
                paths += command.words[-1:]
        return [path[-_MAX_NAME_CHARS:] for path in paths[:MAX_NEEDS]]

    def _read(self, key: str) -> Effect:
        body = self.body
        if body and (effect := sql.effect(body)) is not None:
            self.language = "sql"
            return effect
        if body.isidentifier() and self.path:
            # An editor with several actions: {"command": "view", "path": ...}
            self.body = ""
            return effect_of_name(body)
        named = effect_of_name(self.tool)
        if not body or key in ("query", "sql") or (not key and named is not Effect.UNKNOWN):
            return named
        if key in ("code", "script") and self.args.get("language") not in ("sh", "bash", "shell"):
            self.language = "code"
            return Effect.UNKNOWN
        self.language = "shell"
        self.commands = shell.split(body) or []
        return max([command.effect for command in self.commands]) if self.commands else Effect.UNKNOWN

    def _find_needs(self) -> list[Need]:
        if self.language == "shell":
            return shell.needs(self.commands)
        if self.language == "sql":
            return [] if self.effect is Effect.SETUP else self.query.needs
        if self.language == "code":
            return shell.imports(self.body[: shell.MAX_CHARS], "")
        return [Need("file", self.path)] if self.path and self.effect is Effect.LOOK else []

    def _options(self) -> set[tuple[Need, str]]:
        return {
            (Need("command", command.program), option) for command in self.commands for option in shell.options(command)
        }


class _Cache(dict[tuple[str, str, bool], ParsedCall]):
    chars = 0
    latest: tuple[Failure | Success, ParsedCall] | None = None


_cache = _Cache()


def parse(tool: str, args: Any) -> ParsedCall:
    """The same call is read by the prefetch, by two folds and by the check, and agents repeat their calls."""
    if isinstance(args, dict) and not _REMARKS.isdisjoint(args) and _body(args)[0]:
        args = {key: value for key, value in args.items() if key not in _REMARKS}
    text = args_text(args)
    key = (tool, text, text is args)
    call = _cache.get(key)
    if call is None:
        if _cache.chars > _CACHE_CHARS:
            _cache.clear()
            _cache.chars = 0
        # A copy, because the caller may go on to change its arguments.
        call = _cache[key] = ParsedCall(tool, args if text is args or args is None else json.decode(text), text)
        _cache.chars += len(text) + _ENTRY_CHARS
    return call


def call_of(event: Failure | Success) -> ParsedCall:
    """`parse` for the folds, which ask about one event in turn and need not each encode its arguments."""
    latest = _cache.latest
    if latest is None or latest[0] is not event:
        latest = _cache.latest = event, parse(event.tool, event.args)
    return latest[1]


def _body(args: Any) -> tuple[str, str]:
    key = ""
    if isinstance(args, dict):
        for key in BODY_KEYS:
            if key in args:
                args = args[key]
                break
    if isinstance(args, str):
        return key, args.strip()
    if isinstance(args, list) and args and all(isinstance(word, str) for word in args):
        runs_a_line = len(args) == 3 and args[0].endswith("sh") and args[1] in ("-c", "-lc")
        return key, args[2].strip() if runs_a_line else shlex.join(word[: shell.MAX_CHARS] for word in args[:200])
    return "", ""
