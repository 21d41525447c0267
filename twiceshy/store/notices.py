"""A namespace's notices, and how far the webhook has been told of them."""

from twiceshy.schemas.storage import Entry
from twiceshy.store.keys import Keys
from twiceshy.store.link import Link, Script

# KEYS: notices, cursor. ARGV: how many.
_UNDELIVERED = Script("""
local after = redis.call('GET', KEYS[2])
if not after then after = '0-0' redis.call('SET', KEYS[2], after) end
local found = {}
for _, entry in ipairs(redis.call('XRANGE', KEYS[1], '(' .. after, '+', 'COUNT', ARGV[1])) do
  found[#found + 1] = entry[1]
  found[#found + 1] = entry[2][2]
end
return {after, found}
""")

# KEYS: cursor. ARGV: the expected cursor, the new one. A worker that wakes from a freeze cannot wind it back.
_ADVANCE = Script("""
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1
""")


def cursor_key(keys: Keys) -> str:
    return keys.prefix + "delivered"


class NoticeStream:
    def __init__(self, link: Link, keys: Keys) -> None:
        self._link = link
        self._stream = keys.notices
        self._cursor = cursor_key(keys)

    def newest(self, limit: int = 0) -> list[Entry]:
        """Newest first."""
        with self._link.client() as client:
            found = client.xrevrange(self._stream, count=limit or None)
        return [(position.decode(), fields.get(b"notice", b"")) for position, fields in found]

    def cursor(self) -> str | None:
        """The last notice that a webhook took. None if no worker with a webhook has served this namespace."""
        cursor = self._link.send([("GET", self._cursor)])[0]
        return cursor.decode() if cursor else None

    def undelivered(self, count: int) -> tuple[str, list[Entry]]:
        """The cursor, and the notices that follow it."""
        after, flat = self._link.run(_UNDELIVERED, (self._stream, self._cursor), (count,))
        return after.decode(), list(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))

    def advance(self, expected: str, position: str) -> bool:
        return bool(self._link.run(_ADVANCE, (self._cursor,), (expected, position)))
