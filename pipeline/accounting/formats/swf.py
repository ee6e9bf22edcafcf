"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from collections.abc import Iterator

import polars as pl

from pipeline.accounting.formats.shared.asides import first_lines, without_asides
from pipeline.accounting.formats.shared.lines import line_blocks
from pipeline.accounting.formats.shared.normaliser import fault_where, job_format, note
from pipeline.accounting.plausibility import RELATIVE_TIMES, YEAR_1971_MS
from pipeline.ingest.uploads import CUT_SHORT, Upload, head_and_pieces

FIELDS = (
    *("job", "submit", "wait", "run", "processors", "mean_cpu", "used_kb"),
    *("asked_processors", "asked_time", "asked_kb", "status", "user", "group"),
    *("program", "queue", "partition", "preceding_job", "think_time"),
)
STATES = {0: "failed", 1: "completed", 5: "cancelled"}
PARTIAL_RUNS = (2, 3, 4)

_ORIGIN = re.compile(
    r"^[ \t]*;\s*UnixStartTime\s*:\s*([0-9]{1,10})\b", re.MULTILINE | re.IGNORECASE
)
_ROW = re.compile(r"^[ \t]*\d+(?:[ \t]+-?[\d.]+){17}[ \t]*$", re.MULTILINE)


def recognise(head: str) -> bool:
    start = "".join(first_lines(head)).lstrip()[:1]
    return bool(_ORIGIN.search(head) or (start in ";0123456789" and _ROW.search(head)))


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    head, pieces = head_and_pieces(upload)
    if not (stated := _ORIGIN.search(head)):
        note(upload, "without a UnixStartTime header, times count from 1970", 1, 1)
    origin = int(stated[1]) if stated else 0
    for block in line_blocks(upload, pieces):
        is_comment = pl.col("raw").str.strip_chars_start().str.starts_with(";")
        # Each header in a file of several logs sets the origin of the rows under it.
        own = pl.when(is_comment).then("raw").str.extract(f"(?i){_ORIGIN.pattern}").cast(pl.Int64)
        block = block.with_columns(origin=own.forward_fill().fill_null(origin))
        origin = block["origin"][-1] if block.height else origin
        yield _jobs(_split(without_asides(block.filter(~is_comment))))


def _split(block: pl.DataFrame) -> pl.DataFrame:
    words = block["raw"].str.replace_all("\t", " ", literal=True).str.split(" ")
    cells = words.list.filter(pl.element() != "")
    count = cells.list.len()
    return block.with_columns(
        (cells.list.get(at, null_on_oob=True).alias(name) for at, name in enumerate(FIELDS[:15])),
        fault=pl.when(count == len(FIELDS))
        .then(None)
        .when("open")
        .then(pl.lit(CUT_SHORT))
        .otherwise(pl.format(f"it has {{}} fields, not {len(FIELDS)}", count)),
    )


def _jobs(rows: pl.DataFrame) -> pl.DataFrame:
    def number(name: str) -> pl.Expr:
        value = pl.col(name).cast(pl.Float64, strict=False)
        return pl.when(value >= 0).then(value)

    def text(name: str) -> pl.Expr:
        return pl.when(~pl.col(name).str.starts_with("-")).then(name)

    def milliseconds(seconds: pl.Expr) -> pl.Expr:
        return (seconds * 1000).round()

    submit = pl.col("origin") + number("submit")
    start = submit + number("wait")
    cpus = pl.coalesce(number("processors"), number("asked_processors"))
    status = number("status").cast(pl.Int64, strict=False)
    untimed = pl.any_horizontal(
        pl.col("submit", "wait", "run").cast(pl.Float64, strict=False).is_null()
    )
    return rows.select(
        "line",
        "raw",
        fault=fault_where(untimed, "its submit, wait or run time is not a number"),
        skip=pl.when(status.is_in(PARTIAL_RUNS)).then(
            pl.lit("parts of a job that has its own row")
        ),
        job_id="job",
        user=text("user"),
        group=text("group"),
        queue=text("queue"),
        state=status.replace_strict(STATES, default=None, return_dtype=pl.String),
        submitted_ms=milliseconds(submit),
        started_ms=pl.when(number("run").is_not_null()).then(milliseconds(start)),
        ended_ms=milliseconds(pl.coalesce(start, submit) + number("run").fill_null(0)),
        wall_s=number("run"),
        cpu_s=number("mean_cpu") * cpus,
        requested_wall_s=text("asked_time"),
        cpus=pl.coalesce(text("processors"), text("asked_processors")),
        ram_bytes=pl.coalesce(number("asked_kb"), number("used_kb")) * cpus * 1024,
        extra=pl.when(pl.col("origin") * 1000 < YEAR_1971_MS).then(
            pl.lit(f'{{"{RELATIVE_TIMES}":true}}')
        ),
    )


def _header(head: str) -> list[str]:
    return re.findall(r"(?im)^[ \t]*;\s*UnixStartTime.*", head)[:1]


FORMAT = job_format("swf", recognise, frames, header=_header)
