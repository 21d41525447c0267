"""How workers find namespaces and share them out. A lease only saves wasted work: commits are safe without one."""

from twiceshy.store.keys import STREAM_PATTERN, WORKERS, Keys, namespace_of
from twiceshy.store.link import Link, Script

LEASE_SECONDS = 4

# KEYS: lease. ARGV: worker, milliseconds (0 gives it up).
_HOLD = Script("""
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
if ARGV[2] == '0' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 1
""")

# KEYS: workers. ARGV: worker, milliseconds. It uses the server's clock, since the workers' may differ.
_CHECK_IN = Script("""
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
return redis.call('ZCARD', KEYS[1])
""")


def namespaces(link: Link) -> list[str]:
    """Every namespace that has a stream."""
    with link.client() as client:
        streams = set(client.scan_iter(match=STREAM_PATTERN, count=5000, _type="stream"))
    return sorted(namespace_of(stream.decode(errors="replace")) for stream in streams)


class Leases:
    def __init__(self, link: Link, worker: str) -> None:
        self._link = link
        self._worker = worker

    def hold(self, namespace: str) -> bool:
        """Take or renew a lease. False if another worker has it."""
        return bool(self._link.run(_HOLD, (Keys(namespace).lease,), (self._worker, LEASE_SECONDS * 1000)))

    def release(self, namespace: str) -> None:
        self._link.run(_HOLD, (Keys(namespace).lease,), (self._worker, 0))

    def check_in(self) -> int:
        """Say that this worker is alive. Gives the number of live workers."""
        return int(self._link.run(_CHECK_IN, (WORKERS,), (self._worker, LEASE_SECONDS * 1000)))

    def check_out(self) -> None:
        self._link.run(_CHECK_IN, (WORKERS,), (self._worker, 0))
