"""The mark of an entry that its producer has redacted, which spares every fold from doing so again.

It is a last field, `redacted`, with a checksum of the rest. An edited entry, or one from other rules, loses it.
"""

from zlib import crc32

from twiceshy.redaction import VERSION

_START = b',"redacted":"'
_SEAL = _START + b'%08x"}'
_SEAL_BYTES = len(_SEAL % 0)


def sealed(raw: bytes) -> bytes:
    return raw[:-1] + _SEAL % crc32(raw[:-1], VERSION)


def is_sealed(raw: bytes) -> bool:
    return raw.startswith(_START, -_SEAL_BYTES) and raw.endswith(_SEAL % crc32(raw[:-_SEAL_BYTES], VERSION))
