"""The FastStream broker for each kind of store."""

from typing import Any

from faststream.redis import RedisBroker, RedisClusterBroker, RedisSentinelBroker

from twiceshy.store.link import Link

# Each subscriber keeps one connection blocked on its stream.
_MAX_CONNECTIONS = 10_000


def broker_for(link: Link) -> RedisBroker:
    address = link.address
    options: dict[str, Any] = {"logger": None, "serializer": None, "apply_types": False, "graceful_timeout": 30}
    if address.kind == "memory":
        from fakeredis import FakeAsyncRedisConnection

        options |= {"connection_class": FakeAsyncRedisConnection, "server": link.fake_server}
        return RedisBroker("redis://localhost", **options)
    options["max_connections"] = _MAX_CONNECTIONS
    if address.kind == "cluster":
        return RedisClusterBroker(address.url, startup_nodes=list(address.nodes), **options)
    if address.kind == "sentinel":
        options |= {"sentinels": list(address.nodes), "sentinel_master_name": address.master}
        return RedisSentinelBroker(address.url, sentinel_kwargs=address.sentinel_options or None, **options)
    return RedisBroker(address.url, **options)
