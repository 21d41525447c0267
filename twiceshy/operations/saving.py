"""What the operations that save the history to a file share."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from twiceshy.consumers.replay import Progress
from twiceshy.schemas.errors import InvalidInput, StoreRefused
from twiceshy.sdk.memory import Memory

T = TypeVar("T")

_STEP = 1000


def check_target(memory: Memory, path: Path | None, overwrite: bool) -> None:
    """Send what is spooled, and refuse to save nothing, or to save over something."""
    if path and not path.parent.is_dir():
        raise InvalidInput(f"There is no folder {path.parent}. Make it first.")
    if path and path.exists() and not (overwrite and path.is_file()):
        raise InvalidInput(f"{path} exists. Name a new file{', or pass --force' if path.is_file() else ''}.")
    with suppress(StoreRefused):
        memory.engine.append([])
    catalog = memory.engine.log.catalog()
    if not (catalog.added or catalog.pieces):
        raise InvalidInput(f"The namespace {memory.namespace!r} has no events. Name another with --namespace.")


def counted(items: Iterable[T], progress: Progress | None) -> Iterator[T]:
    for done, item in enumerate(items):
        if progress and done % _STEP == 0:
            progress(done)
        yield item
