"""Several commands for one round trip. redis-py's own pipeline costs more than a round trip on a Unix socket."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import redis

Argument: TypeAlias = str | bytes | int
Command: TypeAlias = Sequence[Argument]


def converse(pool: Any, connection: Any, commands: Sequence[Command]) -> list[Any]:
    """One reply for each command, after which the connection goes back to its pool. Error replies are returned."""
    try:
        connection.send_packed_command(connection.pack_commands(commands), False)
        return [_reply(connection) for _ in commands]
    except BaseException:
        connection.disconnect()
        raise
    finally:
        pool.release(connection)


def _reply(connection: Any) -> Any:
    try:
        return connection.read_response()
    except redis.ResponseError as error:
        return error
