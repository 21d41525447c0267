"""Moving the start of a stream into the archive's files."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from pathlib import Path
from urllib.parse import quote

from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.times import arrival, order
from twiceshy.store.archive import FOLDER_VARIABLE, Catalog, Piece, archive_root
from twiceshy.store.entries import StreamEntry, StreamReader
from twiceshy.store.history_files import sync_folder
from twiceshy.store.home import private_folder
from twiceshy.store.log import Log
from twiceshy.store.upkeep import Upkeep

# A reader holds one piece in memory, since it trusts none of it before the checksum at its end.
PIECE_BYTES = 4 << 20
_ENTRY_OVERHEAD_BYTES = 100


def due_entries(log: Log, checkpoint: str, cutoff: int) -> Iterator[StreamEntry]:
    """The entries that arrived by the cutoff, short of the one at which the views stand."""

    def is_due(record: StreamEntry) -> bool:
        return order(record.position) < order(checkpoint) and arrival(record.position) <= cutoff

    return takewhile(is_due, StreamReader(log.link, log.keys.events))


def move(
    upkeep: Upkeep, due: Iterator[StreamEntry], to: Path | None = None, piece_bytes: int = PIECE_BYTES
) -> Iterator[Piece]:
    """`due` are the stream's first entries. A piece's have left the stream when it is yielded."""
    upkeep.log.require_complete()
    if first := next(due, None):
        catalog = open_folder(upkeep, to)
        for piece in write_pieces(catalog, catalog.end, chain([first], due), piece_bytes):
            upkeep.trim(piece)
            yield piece


def open_folder(upkeep: Upkeep, to: Path | None = None) -> Catalog:
    """Make the archive's folder, and enter it in the catalog before any file is in it, so that `forget` finds all."""
    catalog = upkeep.log.catalog()
    if catalog.name and catalog.folder().is_dir():
        folder = catalog.folder()
        if to and to.resolve() != folder.parent.resolve():
            raise InvalidInput(
                f"The archive of {catalog.namespace!r} is in {folder}, and cannot be split. "
                f"Move that folder into {to}, and set {FOLDER_VARIABLE} to {to}."
            )
    else:
        # Two stores may share a folder and a namespace's name.
        name = catalog.name or f"ns-{quote(catalog.namespace, safe='')[:100]}-{os.urandom(4).hex()}"
        folder = private_folder((to.absolute() if to else archive_root()) / Path(name).name)
        sync_folder(folder.parent)
    upkeep.note({"root": os.fsencode(folder.parent), "name": folder.name})
    return upkeep.log.catalog()


def write_pieces(
    catalog: Catalog, after: str, records: Iterable[StreamEntry], piece_bytes: int = PIECE_BYTES
) -> Iterator[Piece]:
    """Each piece is on disk, and has been read back, when it is yielded."""
    remaining = iter(records)
    while True:
        batch, size = [], 0
        for record in remaining:
            batch.append(record)
            if (size := size + record.size + _ENTRY_OVERHEAD_BYTES) >= piece_bytes:
                break
        if not batch:
            return
        yield catalog.write(after, batch)
        after = batch[-1].position
