"""A set of projections that are folded together, in one pass and one commit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from twiceshy.engine.layout import layout
from twiceshy.engine.prepare import Fact
from twiceshy.engine.projection import Forecast, Handler, Projection, Query
from twiceshy.engine.views import Wanted


class Registry:
    """Projections hear a fact in this order. Raises `ValueError` if two of them claim one name."""

    def __init__(self, projections: Sequence[Projection]) -> None:
        self.projections = tuple(projections)
        self.core_handlers: dict[type, list[tuple[str, Handler[Any]]]] = {}
        self.plugin_handlers: dict[type, list[tuple[str, Handler[Any]]]] = {}
        self.queries: dict[str, Query] = {}
        self._forecasts: dict[type, list[Forecast[Any]]] = {}
        _require_distinct("projections", (one.name for one in projections))
        _require_distinct("tables", (table.prefix(0) for one in projections for table in one.tables))
        _require_distinct("queries", (name for one in projections for name in one.queries))
        for one in projections:
            self.queries |= one.queries
            for kind, handler in one.handlers:
                (self.core_handlers if one.core else self.plugin_handlers).setdefault(kind, []).append(
                    (one.name, handler)
                )
            for kind, forecast in one.forecasts if one.core else ():
                self._forecasts.setdefault(kind, []).append(forecast)

    @cached_property
    def layout(self) -> str:
        """Processes share views only if this is the same for them."""
        return layout(self.projections)

    def wanted(self, fact: Fact) -> list[Wanted]:
        """A caller asks before it appends the event, and the fold asks again."""
        found: list[Wanted] | None = fact.notes.get("wanted")
        if found is None:
            forecasts = self._forecasts.get(type(fact.event), ())
            found = fact.notes["wanted"] = [item for forecast in forecasts for item in forecast(fact, fact.event)]
        return found


def _require_distinct(what: str, names: Iterable[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {what} are named {twice[0]!r}")
