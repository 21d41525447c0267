"""What a handler holds: reads of any table, writes to its own, and a way to tell the other projections."""

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec

from twiceshy.engine.grouping import Grouping
from twiceshy.engine.head import Head
from twiceshy.engine.keys import SEP
from twiceshy.engine.prepare import Fact
from twiceshy.engine.tables import Table
from twiceshy.schemas.policy import Policy

if TYPE_CHECKING:
    from twiceshy.engine.dispatch import Dispatch

K = TypeVar("K")
T = TypeVar("T")


class Tx:
    """One projection's part in one commit. A handler must use no clock and no chance, so that a replay is the same."""

    def __init__(self, dispatch: "Dispatch", owner: str) -> None:
        self._dispatch, self._owner, self._views = dispatch, owner, dispatch.views
        self.get, self.get_many, self.preload = self._views.get, self._views.get_many, self._views.preload
        self.grouping: Grouping = dispatch.grouping

    # Handlers ask for these all the time, and an `attrgetter` costs no call in Python.
    fact: Fact = cast(Any, property(attrgetter("_dispatch.fact"), doc="The event that is being folded."))
    head: Head = cast(Any, property(attrgetter("_views.head")))
    policy: Policy = cast(Any, property(attrgetter("_views.head.policy")))

    def put(self, table: Table[K, T], key: K, doc: T | None) -> None:
        """Write a document, or delete it with None."""
        if table.owner != self._owner:
            raise self._not_own(table)
        self._views.put(table, key, doc)

    def add(self, table: Table[K, T], key: K, doc: T) -> None:
        """Write a document under a key that cannot be taken yet, which saves reading it."""
        if table.owner != self._owner:
            raise self._not_own(table)
        self._views.add(table, key, doc)

    def update(self, table: Table[K, T], key: K, change: Callable[[T], T], *, default: T) -> None:
        doc = self.get(table, key)
        self.put(table, key, change(default if doc is None else doc))

    def emit(self, derived: object, cause: Fact | None = None) -> None:
        """Tell the projections that listen for it, which are done when this returns. `cause` is an earlier event."""
        self._dispatch.emit(derived, cause)

    def notify(self, notice: msgspec.Struct) -> None:
        self._views.notify(self.fact.position, notice)

    def _not_own(self, table: Table[Any, Any]) -> PermissionError:
        return PermissionError(f"only {table.owner} writes the table {table.name}; emit a fact for it to hear")


class PluginTx(Tx):
    """Tries each write out at once. Left until the commit, a bad one would fail it for every projection."""

    def __init__(self, dispatch: "Dispatch", owner: str) -> None:
        super().__init__(dispatch, owner)
        self.get = self._get

    def put(self, table: Table[K, T], key: K, doc: T | None) -> None:
        key = _storable(table, key)
        if doc is not None:
            doc = table.decode(msgspec.json.encode(doc))
            for index, rows, basis in table.feeds:
                if basis:
                    basis(doc)
                for row in rows(key, doc):
                    _storable(index, row)
        super().put(table, key, doc)

    def add(self, table: Table[K, T], key: K, doc: T) -> None:
        self.put(table, key, doc)

    def emit(self, derived: object, cause: Fact | None = None) -> None:
        self._dispatch.tell_plugins(derived)

    def _get(self, table: Table[K, T], key: K) -> T | None:
        return self._views.get(table, _storable(table, key))


def _storable(space: Any, key: K) -> K:
    text = space.key.encode(key)
    stored: K = space.key.decode(text)
    if b"\0" in text.encode() or text.count(SEP) != (len(stored) - 1 if isinstance(stored, tuple) else 0):
        raise ValueError(f"the key {key!r} has a control character that no key may have")
    return stored
