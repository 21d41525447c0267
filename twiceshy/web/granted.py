"""A namespace's memory, as far as a caller's rights allow. The API, the dashboard and MCP come through here."""

from typing import Any

from twiceshy.queries.hint import Hint
from twiceshy.schemas.events import Event, Failure
from twiceshy.sdk.memory import Memory
from twiceshy.sdk.pool import MemoryPool
from twiceshy.web.tokens import Right, Rights


class _Restricted(Memory):
    """Shares another memory's engine."""

    def __init__(self, memory: Memory) -> None:
        vars(self).update(vars(memory))


class _ReadOnly(_Restricted):
    """Gives the same answers, but appends no `shown`."""

    def _show(self, *_: Any, **__: Any) -> None:
        pass


class _WriteOnly(_Restricted):
    """Records, but gives no hint or advice, since those tell what others recorded."""

    def hint_after(self, failure: Failure) -> Hint:
        self.record(failure)
        return Hint("")

    def _advice(self, task: str, prepared: tuple[Event, bytes] | None) -> None:
        if prepared:
            self.engine.record([prepared])


def granted_memory(pool: MemoryPool, rights: Rights, right: Right, namespace: str) -> Memory:
    rights.require(right, namespace)
    memory = pool.get(namespace)
    if not rights.may("write", namespace):
        return _ReadOnly(memory)
    return memory if rights.may("read", namespace) else _WriteOnly(memory)
