"""The connection to the store. It never retries, since a retry repeats a write, and it raises twiceshy's errors."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeAlias

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.exceptions import (
    AuthenticationError,
    ClusterError,
    NoPermissionError,
    NoScriptError,
    OutOfMemoryError,
    ReadOnlyError,
    RedisClusterException,
    TryAgainError,
)
from redis.retry import Retry

from twiceshy.schemas.errors import StoreError, StoreRefused, StoreUnavailable
from twiceshy.schemas.redaction import redact
from twiceshy.store.addresses import Address

Argument: TypeAlias = str | bytes | int
Command: TypeAlias = Sequence[Argument]

_REDIS_ERRORS = (redis.RedisError, RedisClusterException)
_PASSING = (redis.ConnectionError, ClusterError, RedisClusterException, TryAgainError)
_named_fakes: dict[str, Any] = {}


class Script:
    def __init__(self, source: str, *, read_only: bool = False) -> None:
        self.source = source
        self.read_only = read_only
        self.sha = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


class Link:
    def __init__(self, address: Address, timeout: float = 30) -> None:
        self.address = address
        self.timeout = timeout
        # A client that may only read the views can run a script on them only if it is declared read-only.
        self._read_only_suffix = "" if address.kind == "memory" else "_RO"

    @cached_property
    def fake_server(self) -> Any:
        """`memory://` is a store of this link's own; `memory://NAME` is shared within the process."""
        import fakeredis

        server = fakeredis.FakeServer()
        return server if self.address.url == "memory://" else _named_fakes.setdefault(self.address.url, server)

    @cached_property
    def _client(self) -> Any:
        address = self.address
        options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": self.timeout,
            "socket_connect_timeout": self.timeout,
            "retry": Retry(NoBackoff(), 0),
        }
        if address.kind == "memory":
            import fakeredis

            return fakeredis.FakeRedis(server=self.fake_server, protocol=2)
        if address.kind == "cluster":
            others = [ClusterNode(host, port) for host, port in address.nodes[1:]]  # type: ignore[no-untyped-call]
            return redis.RedisCluster.from_url(address.url, startup_nodes=others, **options)
        if address.kind == "sentinel":
            given = parse_url(address.url)  # type: ignore[no-untyped-call]
            secure = {"ssl": True} if given.pop("connection_class", None) else {}
            del given["host"], given["port"]
            own = options | secure | address.sentinel_options
            sentinel: Any = redis.Sentinel(address.nodes, sentinel_kwargs=own)
            return sentinel.master_for(address.master, **(options | secure | given))
        return redis.Redis.from_url(address.url, max_connections=1024, **options)

    @contextmanager
    def client(self) -> Iterator[Any]:
        """The redis-py client, for commands off the hot path."""
        try:
            if self.address.local:
                self._client.connection_pool.release(self._connection())
            yield self._client
        except _REDIS_ERRORS as error:
            raise self.explain(error) from error

    def run(self, script: Script, keys: Sequence[str], arguments: Sequence[Argument]) -> Any:
        return self.run_after((), script, keys, arguments)[0]

    def run_after(
        self, commands: Sequence[Command], script: Script, keys: Sequence[str], arguments: Sequence[Argument]
    ) -> list[Any]:
        """The replies to some commands and then a script, for one round trip.

        If only the script failed, its reply is the error, so that the caller knows the commands were carried out.
        """
        suffix = self._read_only_suffix if script.read_only else ""
        call = ("EVALSHA" + suffix, script.sha, len(keys), *keys, *arguments)
        *replies, last = self._exchange([*commands, call], keys[0])
        if isinstance(last, NoScriptError):
            last = self._exchange([("EVAL" + suffix, script.source, *call[2:])], keys[0])[0]
        if isinstance(last, Exception):
            last = self.explain(last)
            if not commands:
                raise last
        return [*self._checked(replies), last]

    def send(self, commands: Sequence[Command]) -> list[Any]:
        """Commands on one namespace, for one round trip. Use it for replies that are plain strings or lists of them."""
        return self._checked(self._exchange(commands, str(commands[0][1]))) if commands else []

    def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            with suppress(*_REDIS_ERRORS):
                client.close()

    def explain(self, error: Exception) -> StoreError:
        label, cause = self.address.label, redact(str(error)).rstrip(".")[:300]
        if isinstance(error, AuthenticationError):
            return StoreRefused(f"Cannot sign in to {label}: {cause}. Check the user and password in TWICESHY_URL.")
        if isinstance(error, NoPermissionError) or "can't access" in cause or "can't run this command" in cause:
            return StoreRefused(f"This user's rights on {label} do not allow that: {cause}.")
        if isinstance(error, OutOfMemoryError) or "maxmemory" in cause:
            return StoreUnavailable(f"{label} is full. Raise its maxmemory, or run `twiceshy archive`.")
        if isinstance(error, redis.TimeoutError):
            return StoreUnavailable(
                f"{label} did not answer within {self.timeout:g} s. Check that it is not overloaded."
            )
        if isinstance(error, ReadOnlyError):
            return StoreRefused(f"{label} is a read-only replica. Point TWICESHY_URL at the primary.")
        if isinstance(error, _PASSING):
            return StoreUnavailable(f"Cannot reach {label}: {cause}. Check that it runs, and check TWICESHY_URL.")
        if "unknown command" in cause.lower():
            return StoreError(f"{label} answered: {cause}. twiceshy needs Redis 7.0 or later, or Valkey.")
        return StoreError(f"{label} answered: {cause}. `twiceshy doctor` may say why.")

    def _checked(self, replies: list[Any]) -> list[Any]:
        for reply in replies:
            if isinstance(reply, Exception):
                raise self.explain(reply) from reply
        return replies

    def _exchange(self, commands: Sequence[Command], key: str) -> list[Any]:
        """One reply for each command. An error reply is returned; a failure to talk at all is raised."""
        try:
            if self.address.kind == "cluster":
                return [self._ask_cluster(command, key) for command in commands]
            # The client's own pipeline costs more than the round trip does on a Unix socket.
            connection = self._connection()
            try:
                connection.send_packed_command(connection.pack_commands(commands), False)
                return [_reply(connection) for _ in commands]
            except BaseException:
                connection.disconnect()
                raise
            finally:
                self._client.connection_pool.release(connection)
        except _REDIS_ERRORS as error:
            raise self.explain(error) from error

    def _ask_cluster(self, command: Command, key: str) -> Any:
        try:
            return self._client.execute_command(*command, target_nodes=self._client.get_node_from_key(key))
        except redis.ResponseError as error:
            return error

    def _connection(self) -> Any:
        try:
            return self._client.connection_pool.get_connection()
        except redis.ConnectionError:
            if self.address.local is None:
                raise
        self.address.local.start(self.timeout)
        return self._client.connection_pool.get_connection()


def _reply(connection: Any) -> Any:
    try:
        return connection.read_response()
    except redis.ResponseError as error:
        return error
