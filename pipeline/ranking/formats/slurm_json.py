"""The list in what one of Slurm's commands prints with `--json`."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from pipeline.ranking.formats.reports import rejecting
from pipeline.site.documents import item_records
from pipeline.site.pieces import text_pieces
from pipeline.site.uploads import Upload
from streams.errors import BadInput

_ERRORS = re.compile(r'"errors"\s*:\s*\[\s*\{([^}]*)')
_CLUSTER = re.compile(r'"slurm"\s*:\s*\{(?:[^{}]|\{[^{}]*\})*?"cluster"\s*:\s*"([^"\\\0]{1,255})"')


def read_list(upload: Upload, key: str, take: Callable[[dict[str, Any]], None]) -> str | None:
    """Hand over each item, and return the cluster's name if the document gives it."""
    opener = rf'"{key}"\s*:\s*\['
    ends = ["", ""]  # what is not the list stands before or after it

    def pieces() -> Iterator[str]:
        for piece in text_pieces(upload):
            ends[:] = ends[0] or piece[: 2**16], (ends[1] + piece)[-(2**16) :]
            yield piece

    taken = 0
    try:
        for record in item_records(pieces(), opener, lambda item: {"item": item}):
            with rejecting(upload, record["line"], record["raw"]):
                if "fault" in record:
                    raise ValueError(record["fault"])
                take(record["item"])
                taken += 1
    except BadInput as error:
        if not taken:
            raise
        upload.reject(error.line, str(error))
    rest = "\n".join(ends)
    # Slurm answers an outage with an empty list, and may still exit with 0.
    if not taken and (failed := _ERRORS.search(rest)):
        raise BadInput(f"Slurm reported an error: {' '.join(failed[1].split())[:300]}")
    if not taken and (upload.rejected or not re.search(opener, rest)):
        raise BadInput("it holds no list that can be read; expected the output of --json")
    return named[1] if (named := _CLUSTER.search(rest)) else None
