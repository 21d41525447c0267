"""How a projection declares its state: tables of immutable documents, and indexes derived from them."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")

# Joins the parts of a key or index entry. Names never contain it, and it sorts before every printable character.
SEP = "\x1f"


class Doc(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A stored document. Changing the fields of any of them calls for a new `PROJECTION_VERSION`."""


class Index:
    """Sorted strings that queries scan by prefix. Folds never read one.

    `resets` marks what a reset starts afresh: such keys carry the era, the number of resets so far.
    """

    def __init__(self, name: str, *, resets: bool = False) -> None:
        self.name = name
        self.resets = resets

    def prefix(self, era: int) -> str:
        return f"{self.name}{era}:" if self.resets else f"{self.name}:"


class Table(Generic[T]):
    """Documents of one type, by key."""

    def __init__(self, name: str, kind: type[T], *, resets: bool = False) -> None:
        self.prefix = Index(name, resets=resets).prefix
        self.decode: Callable[[bytes], T] = msgspec.json.Decoder(kind).decode
        self.indexes: list[tuple[Index, Callable[[str, T], Iterable[str]], Callable[[T], Any] | None]] = []

    def index(
        self, index: Index, *, basis: Callable[[T], Any] | None = None
    ) -> Callable[[Callable[[str, T], Iterable[str]]], Callable[[str, T], Iterable[str]]]:
        """Keep a function's entries for each document in `index`. While `basis` is unchanged, so are the entries."""

        def register(entries: Callable[[str, T], Iterable[str]]) -> Callable[[str, T], Iterable[str]]:
            self.indexes.append((index, entries, basis))
            return entries

        return register


# With this added, any date from the year 1 to 9999 has 15 hex digits.
_OFFSET = 1 << 58


def sortable(number: int) -> str:
    """A time or count as text that sorts as the number does."""
    return hex(number + _OFFSET)[2:]


def from_sortable(text: str) -> int:
    return int(text, 16) - _OFFSET
