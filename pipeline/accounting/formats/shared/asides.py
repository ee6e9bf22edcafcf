"""Take comments and prompts out of a head, a block of lines or a stream of text."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import polars as pl

from pipeline.ingest.asides import PROMPT_CHARS, is_aside

FIRST_LINES = 20

_MARKS = r"[#$%>]|^\s*(//|```)"


def first_lines(head: str) -> list[str]:
    """Those by which to recognise a format."""
    lines = (found[0] for found in re.finditer(".+", head))
    return list(
        islice((line for line in lines if line.strip() and not is_aside(line)), FIRST_LINES)
    )


def without_asides(block: pl.DataFrame) -> pl.DataFrame:
    marked = block.filter(pl.col("raw").str.contains(_MARKS)).select("line", "raw")
    asides = [line for line, raw in marked.iter_rows() if is_aside(raw)]
    return block.filter(~pl.col("line").is_in(asides)) if asides else block


def blank_asides(pieces: Iterable[str]) -> Iterator[str]:
    """The same text, in which each keeps only its line end."""
    rest, is_inside_line = "", False
    for piece in pieces:
        if is_inside_line:
            start, end, piece = piece.partition("\n")
            is_inside_line = not end
            yield start + end
        *lines, rest = (rest + piece).split("\n")
        yield "".join("\n" if is_aside(line) else f"{line}\n" for line in lines)
        if len(rest) > PROMPT_CHARS and is_aside(rest):
            rest = "#"
        elif len(rest) > PROMPT_CHARS:
            yield rest
            rest, is_inside_line = "", True
    if not is_aside(rest):
        yield rest
