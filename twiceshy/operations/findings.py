"""What a check of `twiceshy doctor` can say."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    """A `problem` loses events or answers now, and a `warning` may come to. `unknown` could not be checked."""

    level: Literal["ok", "unknown", "warning", "problem"]
    check: str
    message: str
    next_step: str | None = None
    namespace: str | None = None
    server: str | None = None
