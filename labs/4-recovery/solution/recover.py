"""Replays one generation of Trefoil's log."""

import struct
from collections.abc import Iterator

from xxhash import xxh3_64_intdigest as xxh3

FRAME = struct.Struct("<8sQQQ")
WRITE = struct.Struct("<HI")
SEQUENCE_BYTES = 8
DELETE = 0xFFFFFFFF
# The lengths of the stamp and of a boundary, by their first two bytes.
NOT_WRITES = {b"\xfe\xff": 18, b"\xfd\xff": 10}


def bodies(log: bytes) -> Iterator[bytes]:
    offset = 0
    while offset + FRAME.size <= len(log):
        marker, checksum, length, _synced_through = FRAME.unpack_from(log, offset)
        end = offset + FRAME.size + length
        # Another marker is what an earlier generation left in the file.
        if marker != log[:8] or checksum != xxh3(log[offset + 16 : end]) ^ xxh3(marker, seed=offset):
            return
        yield log[offset + FRAME.size : end]
        offset = end


def recover(log: bytes) -> dict[bytes, bytes]:
    entries: dict[bytes, bytes] = {}
    for body in bodies(log):
        at = SEQUENCE_BYTES
        while at < len(body):
            if skipped := NOT_WRITES.get(body[at : at + 2]):
                at += skipped
                continue
            key_length, value_length = WRITE.unpack_from(body, at)
            at += WRITE.size + key_length
            key = body[at - key_length : at]
            if value_length == DELETE:
                entries.pop(key, None)
            else:
                entries[key] = body[at : at + value_length]
                at += value_length
    return entries
