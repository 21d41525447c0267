"""The tables and columns that a query names."""

import re

from twiceshy.projections.calls.effects import Effect, Need

MAX_CHARS = 2000

_STATEMENT = re.compile(
    r"\s*(?:(?P<look>(?:select|with)\s|show\s+(?:full|tables|columns|databases|create|index)|desc(?:ribe)?\s+\S+\s*$|explain\s)"
    r"|(?P<write>insert\s+into|update\s+\S+\s+set|delete\s+from)"
    r"|(?:create|alter|drop)\s+(?:or|temp\w*|table|view|index|unique|schema|database)\b|use\s+\w+;?$)",
    re.IGNORECASE,
)
_CHANGES = re.compile(r";\s*\S|\b(?:insert|update|delete|into)\b")
_LITERAL = re.compile(r"'[^']*+'")
_TABLE = re.compile(r"(?:\b(?:from|join|into)|^\s*update)\s+([a-z_][\w.]*+)(?=(?:\s+(?:as\s+)?(\w+))?)")
_DEFINED = re.compile(r"\bas\s+(\w+)|\b(\w++)\s+as\s*\(")
_NAME = re.compile(r"\b[a-z_][\w.]*+(?!\()")


def effect(text: str) -> Effect | None:
    """None for text that is not SQL."""
    statement = _STATEMENT.match(text, 0, MAX_CHARS)
    if statement is None:
        return None
    if statement.lastgroup == "look":
        query = text.lower()
        suspect = len(text) > MAX_CHARS or any(map(query.__contains__, (";", "into", "update", "delete")))
        return Effect.SETUP if suspect and (len(text) > MAX_CHARS or _CHANGES.search(query)) else Effect.LOOK
    return Effect.WRITE if statement.lastgroup == "write" else Effect.SETUP


class Query:
    def __init__(self, text: str) -> None:
        self._text = _LITERAL.sub("''", text[:MAX_CHARS].lower()).replace("`", "").replace('"', "")
        # Asking what a table holds is how an agent finds out that it is missing.
        found = [] if self._text.startswith("show") else _TABLE.findall(self._text)
        if "with" in self._text:
            defined = self._defined()
            found = [item for item in found if item[0] not in defined]
        self._aliases = {alias: table for table, alias in found} | {table: table for table, _ in found}
        tables = sorted({table for table, _ in found})
        self.needs = [Need("table", table) for table in tables]
        # A bare column belongs to whichever of the tables has it, so it can only be missing from all of them at once.
        self._all = Need("table", ", ".join(tables))
        if len(tables) > 1:
            self.needs.append(self._all)

    def columns(self) -> set[tuple[Need, str]]:
        """Each name that could be a column, with the table or tables that must have it."""
        defined = self._defined()
        return {self.column(name) for name in _NAME.findall(self._text) if name not in defined}

    def column(self, name: str) -> tuple[Need, str]:
        table, _, bare = name.rpartition(".")
        return (Need("table", self._aliases[table]), bare) if table in self._aliases else (self._all, name)

    def _defined(self) -> set[str]:
        return {alias or common for alias, common in _DEFINED.findall(self._text)}
