"""An upload's text in pieces, for formats that read records without holding the file."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from pipeline.site.uploads import Upload

RawRecord = dict[str, Any]
"""What a format made of one record. Its values may be of any type."""

PIECE_CHARS = 2**20
CUT_SHORT = "the file ends in the middle of this record"


def text_pieces(upload: Upload) -> Iterator[str]:
    return iter(partial(upload.text().read, PIECE_CHARS), "")


def with_head(pieces: Iterator[str]) -> tuple[str, Iterator[str]]:
    """The first piece, and all of them."""
    head = next(pieces, "")
    return head, chain([head], pieces)
