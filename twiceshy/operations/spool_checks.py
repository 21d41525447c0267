"""Whether events wait on this machine's disk. Nothing is sent, since that would hide a spool that is stuck."""

import os
import shlex
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from twiceshy.hook.places import Places
from twiceshy.operations.findings import Finding
from twiceshy.operations.health import MAX_WAIT_SECONDS
from twiceshy.store.addresses import Address
from twiceshy.store.home import home
from twiceshy.store.spool import Spool, spooled_namespaces


def check_spools(address: Address, hooks: Places, only: str | None) -> list[Finding]:
    found = [*_unwritable(), *_events(address, only), *_hook_payloads(hooks)]
    return found or [Finding("ok", "spool", "Nothing waits on this machine.")]


def _unwritable() -> Iterator[Finding]:
    spools = home() / "spool"
    nearest = next(place for place in (spools, *spools.parents) if os.path.exists(place))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        message = f"Nothing can be written to {spools}, so events are lost whenever the store is down."
        yield Finding("problem", "spool", message, "Set TWICESHY_HOME to a folder that this user can write to.")


def _events(address: Address, only: str | None) -> Iterator[Finding]:
    for namespace in spooled_namespaces(address):
        if only in (None, namespace):
            spool = Spool(address, namespace)
            send = (
                f"Once the store takes writes, `twiceshy -n {shlex.quote(namespace)} list` sends them, or says why not."
            )
            for finding in _waiting("batch(es) of events", spool.folder, spool.files(), send):
                yield replace(finding, namespace=namespace)


def _hook_payloads(hooks: Places) -> Iterator[Finding]:
    spool, log = Path(hooks.spool), hooks.file("serve.log")
    yield from _waiting("hook payload(s)", spool, spool.glob("[0-9]*"), f"Run `twiceshy serve`, and see {log}.")
    if failed := list(Path(hooks.folder).glob("*.failed")):
        yield Finding(
            "warning",
            "spool",
            f"{len(failed):,} hook payload(s) could not be read, and lie in {hooks.folder} as *.failed.",
            f"Look for hook_failed in {log}, and then delete them.",
        )


def _waiting(what: str, folder: Path, files: Iterable[Path], next_step: str) -> Iterator[Finding]:
    written = []
    for file in files:
        # Another process may be sending them.
        with suppress(FileNotFoundError):
            written.append(file.stat().st_mtime)
    if written:
        age = max(0, time.time() - min(written))
        message = f"{len(written):,} {what} wait in {folder}, the oldest for {age:,.0f} s."
        yield Finding("problem" if age > MAX_WAIT_SECONDS else "warning", "spool", message, next_step)
