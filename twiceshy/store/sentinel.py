"""A primary that Sentinel names."""

import time
from typing import Any

import redis
from redis.connection import parse_url

from twiceshy.store.addresses import Address

_ASK_AGAIN_SECONDS = 1
_ASK_AGAIN_AFTER_FAILURE_SECONDS = 10


def sentinel_options(address: Address, timeout: float) -> dict[str, Any]:
    """For connections to the sentinels themselves. One that is frozen leaves time to ask the others."""
    given = parse_url(address.url)  # type: ignore[no-untyped-call]
    secure = {name: value for name, value in given.items() if name.startswith("ssl_")}
    share = timeout / (len(address.nodes) + 1)
    timeouts = {"socket_timeout": share, "socket_connect_timeout": share}
    return timeouts | secure | {"ssl": address.is_secure, "protocol": 2} | address.sentinel_options


class Primary:
    def __init__(self, address: Address, options: dict[str, Any]) -> None:
        given = parse_url(address.url)  # type: ignore[no-untyped-call]
        for name in ("host", "port", "connection_class"):
            given.pop(name, None)
        own = sentinel_options(address, options["socket_timeout"]) | {"retry": options["retry"]}
        self._sentinel: Any = redis.Sentinel(address.nodes, sentinel_kwargs=own)
        self._client = self._sentinel.master_for(address.master, ssl=address.is_secure, **(options | given))
        self._ask_at = time.monotonic() + _ASK_AGAIN_SECONDS

    def client(self) -> Any:
        """redis-py stays on a replaced primary until it is cut off, and all that it writes there meanwhile is lost."""
        if time.monotonic() > self._ask_at:
            self._ask_at = time.monotonic() + _ASK_AGAIN_AFTER_FAILURE_SECONDS
            try:
                self._client.connection_pool.get_master_address()
            except redis.RedisError:
                return self._client
            self._ask_at = time.monotonic() + _ASK_AGAIN_SECONDS
        return self._client

    def close(self) -> None:
        for client in (self._client, *self._sentinel.sentinels):
            client.close()
