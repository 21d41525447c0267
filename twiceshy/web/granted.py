"""A namespace's memory, as far as a caller's rights allow. The API, the dashboard and MCP come through here."""

from typing import Any

from twiceshy.sdk.memory import Memory
from twiceshy.sdk.pool import MemoryPool
from twiceshy.web.tokens import Right, Rights


class _Onlooker(Memory):
    """Shares another memory's engine and gives the same answers, but appends no `shown`."""

    def __init__(self, memory: Memory) -> None:
        vars(self).update(vars(memory))

    def _show(self, *_: Any, **__: Any) -> None:
        pass


def granted_memory(pool: MemoryPool, rights: Rights, right: Right, namespace: str) -> Memory:
    rights.require(right, namespace)
    memory = pool.get(namespace)
    return memory if rights.may("write", namespace) else _Onlooker(memory)
