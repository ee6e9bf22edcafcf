"""The list in what Slurm's commands print with `--json`."""

import re
from bisect import bisect
from collections.abc import Callable, Iterator
from typing import Any

from pipeline.ingest.asides import is_aside
from pipeline.ingest.json_items import item_records
from pipeline.ingest.uploads import PIECE_CHARS, Upload
from pipeline.ranking.formats.reports import CLUSTER_LINE, rejecting
from streams.errors import BadInput

_LIST = re.compile(r'"(jobs|nodes|sinfo)"\s*:\s*\[')
_UNINDENTED = re.compile(r'\n([^\s"{}].*)')
_ERRORS = re.compile(r'"errors"\s*:\s*\[\s*\{([^}]*)')
_CLUSTER = re.compile(r'"slurm"\s*:\s*\{(?:[^{}]|\{[^{}]*\})*?"cluster"\s*:\s*"([^"\\\0]{1,255})"')


def is_json(head: str) -> bool:
    lines = (found[0] for found in re.finditer(r"\S.{0,300}", head))
    first = next((line for line in lines if not (is_aside(line) or CLUSTER_LINE.match(line))), "")
    return first.startswith("{")


def list_in(head: str) -> str | None:
    """The name of the document's own list, which opens before any that its items hold."""
    return found[1] if is_json(head) and (found := _LIST.search(head)) else None


def read_list(
    upload: Upload, key: str, take: Callable[[dict[str, Any], str | None], None]
) -> str | None:
    """Hand over each item, with the cluster of the `CLUSTER:` line above it.

    Return the cluster's name if the document gives it.
    """
    opener = rf'"{key}"\s*:\s*\['
    ends = ["", ""]  # what is not the list stands before or after it
    starts: list[int] = []
    clusters: list[str | None] = [None]

    def pieces() -> Iterator[str]:
        text, line = upload.text(), 0
        while piece := text.read(PIECE_CHARS) + text.readline(PIECE_CHARS):
            parts = _UNINDENTED.split(f"\n{piece}")
            for at, part in enumerate(parts):
                if at % 2 == 0:
                    line += part.count("\n")
                    continue
                line += 1
                if named := CLUSTER_LINE.match(part):
                    starts.append(line)
                    clusters.append(named[1])
                parts[at] = "\n" if named or is_aside(part) else f"\n{part}"
            piece, line = "".join(parts)[1:], line - 1
            ends[:] = ends[0] or piece[: 2**16], (ends[1] + piece)[-(2**16) :]
            yield piece

    taken = 0
    try:
        for record in item_records(pieces(), opener, lambda item: {"item": item}):
            with rejecting(upload, record["line"], record["raw"]):
                if "fault" in record:
                    raise ValueError(record["fault"])
                take(record["item"], clusters[bisect(starts, record["line"])])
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
