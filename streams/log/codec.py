"""Many records as one compressed value, for the embedded log and the outbox.

The format is a zstd frame holding the numbers of records and of strings, the lengths of all keys,
values and ids (little-endian, 32 bits each), and then those strings end to end.
"""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise

from cramjam import zstd


def pack(keys: Sequence[bytes], values: Sequence[bytes], ids: Sequence[bytes] | None) -> bytes:
    strings = [*keys, *values, *(ids or ())]
    head = struct.pack(f"<2I{len(strings)}I", len(values), len(strings), *map(len, strings))
    return bytes(zstd.compress(b"".join([head, *strings]), level=1))


def unpack(packed: bytes) -> tuple[list[bytes], list[bytes], list[bytes]]:
    """Return keys, values and ids; an id is empty where the record has none."""
    body = bytes(zstd.decompress(packed))
    count, total = struct.unpack_from("<2I", body)
    cuts = accumulate(struct.unpack_from(f"<{total}I", body, 8), initial=8 + 4 * total)
    strings = [body[start:end] for start, end in pairwise(cuts)]
    return strings[:count], strings[count : 2 * count], strings[2 * count :] or [b""] * count
