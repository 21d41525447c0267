"""A server that timed out. Until it answers again, calls to it fail early instead of each waiting its whole time."""

import threading
from collections.abc import Callable
from typing import Any

import redis

from twiceshy.store.pipelining import converse


class Silence:
    """Pings in the background, so it ends with the server's first answer. `goes_on` is asked after each timeout."""

    def __init__(self, pool: Any, goes_on: Callable[[], bool]) -> None:
        self._thread = threading.Thread(target=_ping, args=(pool, goes_on), name="twiceshy-ping", daemon=True)
        self._thread.start()

    def outlasts(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return self._thread.is_alive()


def _ping(pool: Any, goes_on: Callable[[], bool]) -> None:
    while True:
        try:
            converse(pool, pool.get_connection(), [("PING",)])
            return
        except Exception as error:
            # Any other failure is quick, and the next call will meet and report it.
            if not (isinstance(error, redis.TimeoutError) and goes_on()):
                return
