"""Which part of a long list a page shows."""

from typing import Annotated, NamedTuple

from msgspec import Meta

PageNumber = Annotated[int, Meta(ge=1, le=10**7)]


class Paging(NamedTuple):
    number: int
    size: int
    total: int = 0

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    def of(self, total: int) -> "Paging":
        return self._replace(total=total)
