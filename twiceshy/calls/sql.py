"""The tables and columns that a query names.

A failed query is often not valid SQL, which a parser would refuse whole, so this reads its tokens only.
"""

import re

from twiceshy.calls.effects import Effect, Need
from twiceshy.regexes import regex

MAX_CHARS = 2000

_ASIDES = regex(r"'[^']*+'|--[^\n]*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?")
_STATEMENT = regex(
    r"\s*(?:(?P<look>(?:select|with)\s|show\s+(?:full|tables|columns|databases|create|index)|desc(?:ribe)?\s+\S+\s*$|explain\s)"
    r"|(?P<write>insert\s+into|update\s+\S+\s+set|delete\s+from|truncate\s+table)"
    r"|(?:create|alter|drop)\s+(?:or|temp\w*|table|view|index|unique|schema|database)\b|use\s+\w+;?$)",
    re.IGNORECASE,
)
_MAY_BE_SQL = regex(
    r"\s*+(?:--|/\*|select|with|show|desc|explain|insert|update|delete|truncate|create|alter|drop|use)", re.IGNORECASE
)
_CHANGES = regex(r";\s*\S|\b(?:insert|update|delete|into)\b", re.IGNORECASE)
# In these, `from` is followed by a value.
_NOT_A_CLAUSE = regex(r"\b((?:extract|substring|trim)\s*\([^()]{0,60}?|is\s+(?:not\s+)?distinct\s+)from\b")
_TABLE = regex(r"(?:\b(?:from|join|into)|^\s*update)\s+([a-z_][\w.]*+)(?!\()(?=(?:\s+(?:as\s+)?(\w+))?)")
_DEFINED = regex(r"\bas\s+(\w+)|\b(\w++)\s+as\s*\(")
_NAME = regex(r"\b[a-z_][\w.]*+(?!\()")
_TOKEN = regex(r"[\w.]+|\S")


def effect(text: str) -> Effect | None:
    """None for text that is not SQL."""
    if not _MAY_BE_SQL.match(text):
        return None
    bare = _bare(text)
    statement = _STATEMENT.match(bare)
    if statement is None:
        return None
    if statement.lastgroup == "look":
        return Effect.SETUP if len(text) > MAX_CHARS or _CHANGES.search(bare) else Effect.LOOK
    return Effect.WRITE if statement.lastgroup == "write" else Effect.SETUP


class Query:
    """`database` is the one that the call names beside its query, if any."""

    def __init__(self, text: str, database: str = "") -> None:
        self.typed = _bare(text).replace("`", "").replace('"', "")
        self._text = _NOT_A_CLAUSE.sub(r"\1,", self.typed.lower())
        self._database = database
        # Asking what a table holds is how an agent finds out that it is missing.
        found = [] if self._text.lstrip().startswith("show") else _TABLE.findall(self._text)
        self._defined = {alias or common for alias, common in _DEFINED.findall(self._text)}
        found = [item for item in found if item[0] not in self._defined]
        self._aliases = {alias: table for table, alias in found} | {table: table for table, _ in found}
        self.tables = sorted({table for table, _ in found})

    @property
    def tokens(self) -> list[str]:
        return _TOKEN.findall(self._text)

    def needs(self) -> list[Need]:
        """Its tables, and each name that could be a column."""
        names = dict.fromkeys(_NAME.findall(self._text) if self.tables else ())
        columns = [self.column(name) for name in names if name not in self._defined and name not in self._aliases]
        return [*(Need("table", table, self._database) for table in self.tables), *columns]

    def column(self, name: str) -> Need:
        # A bare column belongs to whichever of the tables has it, so it can only be missing from all of them at once.
        alias, _, bare = name.rpartition(".")
        tables, name = (self._aliases[alias], bare) if alias in self._aliases else (", ".join(self.tables), name)
        return Need("column", name, f"{self._database}.{tables}" if self._database else tables)

    def as_typed(self, name: str) -> str:
        found = re.search(rf"\b{re.escape(name)}\b", self.typed, re.IGNORECASE)
        return found[0] if found else name


def _bare(text: str) -> str:
    """Without its comments, and with its strings emptied."""
    return _ASIDES.sub(lambda found: "''" if found[0][0] == "'" else " ", text[:MAX_CHARS])
