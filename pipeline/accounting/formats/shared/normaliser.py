"""The one way from what a format found to valid job events.

A format yields frames with the columns `line` and `raw`, which say where a record stood and what
it was, and any of these:

- the job's fields, as text or as numbers;
- `submitted`, `started` and `ended`: times in any spelling, in place of the `_ms` fields;
- `zone`: of times that state none, where that is not the cluster's;
- `core_s` and `suspended_s`, which may stand in for `cpus` or `wall_s`;
- `ends_by_length`, if `ended` is empty and the start and the length must give it;
- `comment`, which may name an allocation;
- `skip`: why a sound record gives no job, and `weight`, if it stands for several;
- `fault`: why a record is rejected.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from typing import Any

import polars as pl

from pipeline.accounting.events import JOBS, Job
from pipeline.accounting.formats.shared import values
from pipeline.accounting.formats.shared.times import ROUNDED, TIMES, in_zone, read_times, why_unread
from pipeline.accounting.loads.earlier import EarlierLoads, note_twins
from pipeline.accounting.plausibility import impossible
from pipeline.ingest.uploads import Format, Upload
from pipeline.site.slurm import COMMENT_PREFIX, allocation_in
from streams.columns import conform, encode_frame, faults, rules_for, schema_of
from streams.topic import ProducerBatch

Frames = Callable[[Upload], Iterator[pl.DataFrame]]

UNFINISHED = "jobs that are still pending or running"

_REQUIRED = ("cluster", "job_id", "ended_ms")
_SCHEMA = schema_of(Job)
_NUMBERS = [name for name, dtype in _SCHEMA.items() if dtype != pl.String]
_TEXTS = [name for name in _SCHEMA if name not in (*_NUMBERS, "extra")]


def job_format(
    name: str, recognise: Callable[[str], bool], frames: Frames, **following: Any
) -> Format:
    async def read(upload: Upload) -> AsyncIterator[ProducerBatch]:
        earlier: EarlierLoads = upload.memory.setdefault(EarlierLoads, EarlierLoads())
        twins: list[pl.DataFrame] = []
        try:
            for frame in frames(upload):
                if (jobs := normalise(upload, frame)).height:
                    if not twins:  # the first that has jobs
                        async for batch in earlier.catch_up(upload):
                            yield batch
                    jobs = await earlier.identify(upload, jobs)
                    twins.append(jobs.filter("twin").select("cluster", "ended_ms"))
                    _count_by_cluster(upload, jobs)
                    yield earlier.announce(jobs)
                yield encode_frame(jobs, JOBS, Job)
        finally:
            if twins:
                note_twins(upload, pl.concat(twins))

    return Format(name, recognise, read, **following)


def normalise(upload: Upload, frame: pl.DataFrame) -> pl.DataFrame:
    """The valid jobs, and how each was named. Every other row is rejected or passed over."""
    frame = _pass_over(upload, with_blanks(frame, "cluster", "job_id", "fault", "local_zone"))
    if "ended_ms" in frame and frame["ended_ms"].dtype == pl.String:
        frame = _check_ends(frame)
    frame = frame.with_columns(_typed(upload, frame, name) for name in _NUMBERS if name in frame)
    frame = _with_clusters(upload, _tidy(frame))
    if "ended" in frame:
        frame = _with_times(upload, frame)
    if "core_s" in frame or "suspended_s" in frame:
        frame = _with_usage(frame)
    if "comment" in frame:
        frame = _with_allocations(frame)
    return _valid(upload, frame)


def with_blanks(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    """The frame, with a column of nulls for each of these that it lacks."""
    return frame.with_columns(pl.lit(None, pl.String).alias(n) for n in names if n not in frame)


def fault_where(bad: pl.Expr | pl.Series, reason: pl.Expr | str) -> pl.Expr:
    """The `fault` column, with this reason for each bad row that has none yet."""
    text = pl.lit(reason) if isinstance(reason, str) else reason
    return pl.coalesce("fault", pl.when(bad).then(text))


def note(upload: Upload, what: str, count: int, line: int) -> None:
    """Tell the user once, however many frames have the same to say."""
    known = (text for text in upload.notes if text.startswith(what))
    upload.notes[next(known, f"{what}, first at line {line}")] += count


def _note_unread(upload: Upload, frame: pl.DataFrame, name: str, rows: pl.Series) -> None:
    lines = frame["line"].gather(rows).filter(frame["fault"].gather(rows).is_null())
    if len(lines) and name not in _REQUIRED:
        note(upload, f"an unreadable {name} was left empty", len(lines), lines[0])


def _pass_over(upload: Upload, frame: pl.DataFrame) -> pl.DataFrame:
    if "skip" not in frame or frame["skip"].null_count() == frame.height:
        return frame
    skipped = pl.col("skip").is_not_null() & pl.col("fault").is_null()
    count = pl.col("weight").cast(pl.Int64).fill_null(1).sum() if "weight" in frame else pl.len()
    counts = frame.filter(skipped).group_by("skip", maintain_order=True).agg(count)
    upload.passed_over.update(dict(counts.iter_rows()))
    return frame.filter(~skipped)


def _typed(upload: Upload, frame: pl.DataFrame, name: str) -> pl.Series:
    column, wanted = frame[name], _SCHEMA[name]
    if column.dtype != pl.String:
        typed = column.cast(wanted, strict=False)
    elif wanted == pl.Boolean:
        truths = {"true": True, "false": False}
        typed = column.str.to_lowercase().replace_strict(truths, default=None)
    elif wanted == pl.Int64:
        typed = values.integers(column)
    elif name == "requested_wall_s":
        typed = values.once_each(values.seconds, column)
    else:
        typed = values.seconds(column) if name.endswith("_s") else values.numbers(column)
    if typed.null_count() > column.null_count():
        _note_unread(upload, frame, name, values.unread_rows(column.cast(pl.String), typed))
    return typed


def _check_ends(frame: pl.DataFrame) -> pl.DataFrame:
    text = frame["ended_ms"]
    spoilt = values.integers(text).is_null() | text.str.contains(ROUNDED)
    reason = pl.format(
        "ended_ms: '{}' is not epoch milliseconds in full", pl.lit(text.str.head(80))
    )
    return frame.with_columns(fault_where(spoilt, reason))


def _tidy(frame: pl.DataFrame) -> pl.DataFrame:
    """Texts without padding, and in the one spelling of their accents."""
    texts = [name for name in _TEXTS if name in frame and frame[name].null_count() < frame.height]
    cells = pl.col(texts)
    untidy = frame.select(((cells == "") | cells.str.contains("[ \t\r\n\0\u00a0]")).any())
    for name in (name for name in texts if untidy[name].item()):
        text = frame[name].str.strip_chars(" \t\r\n\0\u00a0")
        frame = frame.with_columns(text.set(text == "", None))
    accented = frame.select((pl.col(texts).str.len_bytes() != pl.col(texts).str.len_chars()).any())
    return frame.with_columns(pl.col(c.name).str.normalize("NFC") for c in accented if c.item())


def _with_clusters(upload: Upload, frame: pl.DataFrame) -> pl.DataFrame:
    def place(own: str) -> tuple[str, str]:
        cluster = upload.cluster_for(own)
        return cluster, upload.zone_for(cluster)

    found = values.per_distinct(frame["cluster"], place, cluster=pl.String, zone=pl.String)
    assumed = frame["cluster"].is_null() & (not upload.cluster)
    zones = frame.get_column("zone", default=found["zone"])
    return frame.with_columns(found["cluster"], zones, assumed=assumed)


def _with_times(upload: Upload, frame: pl.DataFrame) -> pl.DataFrame:
    blank = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    text = pl.concat([frame.get_column(name, default=blank) for name in TIMES])
    instants, clocks, texts = (
        pl.DataFrame(
            {name: all_.slice(at * len(blank), len(blank)) for at, name in enumerate(TIMES)}
        )
        for all_ in read_times(text)
    )
    clocks = clocks.with_columns(wall_s=frame.get_column("wall_s", default=blank).cast(pl.Float64))
    zones = frame["zone"]
    by_length = "ends_by_length" in frame
    local = clocks["started" if by_length else "ended"].is_not_null()
    frame = frame.with_columns(local_zone=zones.set(~local, None))
    for zone in zones.head(1) if (zones == zones.head(1)).all() else zones.unique():
        placed = in_zone(clocks.select(pl.when(zones == zone).then(pl.all())), zone)
        instants = instants.select(pl.col(name).fill_null(placed[name]) for name in TIMES)
    if by_length:
        length_s = frame["wall_s"] + _seconds_in(frame, "suspended_s").fill_null(0)
        ended = instants["started"] + (length_s * 1000).cast(pl.Int64, strict=False)
        instants = instants.with_columns(ended=ended)

    fault = frame["fault"].clone()
    if unread := (instants["ended"].is_null() & fault.is_null()).arg_true().to_list():
        facts = texts["ended"], zones, clocks["ended"].is_not_null()
        fault.scatter(unread, list(map(why_unread, *(fact.gather(unread) for fact in facts))))
    frame = frame.with_columns(fault, *instants.rename(lambda name: f"{name}_ms"))
    for name in TIMES[:2]:
        if instants[name].null_count() > texts[name].null_count():
            rows = values.unread_rows(texts[name], instants[name])
            _note_unread(upload, frame, f"{name}_ms", rows)
    return frame


def _seconds_in(frame: pl.DataFrame, name: str) -> pl.Series:
    return values.seconds(with_blanks(frame, name)[name].cast(pl.String))


def _with_usage(frame: pl.DataFrame) -> pl.DataFrame:
    """Cores and run time from their product. A run time that the times imply stays empty."""
    core_s, cpus = _seconds_in(frame, "core_s"), frame["cpus"]
    span_s = (frame["ended_ms"] - frame["started_ms"]) / 1000
    awake_s = span_s - _seconds_in(frame, "suspended_s").fill_null(0)
    implied_s = (core_s / cpus.set(cpus == 0, None)).fill_null(awake_s)
    wall_s = _seconds_in(frame, "wall_s").fill_null(implied_s.set(implied_s == span_s, None))
    length_s = wall_s.fill_null(span_s)
    cores = core_s / length_s.set(length_s <= 0, None)
    # A job that was suspended for an unknown time gives no whole number; its product is kept.
    whole = cores.ceil().cast(pl.Int64, strict=False)
    uneven = (cpus.is_null() & (whole != cores)).fill_null(False)
    return frame.with_columns(
        cpus=cpus.fill_null(whole), wall_s=(core_s / whole).zip_with(uneven, wall_s)
    )


def _with_allocations(frame: pl.DataFrame) -> pl.DataFrame:
    ours = pl.col("comment").str.contains(COMMENT_PREFIX, literal=True)
    comments = frame.select(pl.when(ours).then("comment")).to_series()
    found = values.map_distinct(comments, allocation_in, pl.String)
    return frame.with_columns(allocation_id=frame.get_column("allocation_id", default=found))


@cache
def _is_wrong(name: str) -> pl.Expr:
    return pl.any_horizontal(False, *(broken for broken, _ in rules_for(Job, name))).alias(name)


def _valid(upload: Upload, frame: pl.DataFrame) -> pl.DataFrame:
    """Empty the optional values that are out of bounds, and reject the rows that stay bad."""
    given = [name for name in _SCHEMA if name in frame or name in _REQUIRED]
    jobs, fault = conform(frame, Job), frame["fault"]
    wrong = jobs.select(_is_wrong(name) for name in given)
    for name in (column.name for column in wrong if column.any() and column.name not in _REQUIRED):
        rows = wrong[name].arg_true()
        _note_unread(upload, frame, name, rows)
        jobs = jobs.with_columns(jobs[name].scatter(rows, None))
    refused = impossible(upload.now_ms)
    any_refused = jobs.select(pl.any_horizontal(broken for broken, _ in refused).any()).item()
    if any_refused or any(wrong[name].any() for name in _REQUIRED):
        places, reasons = zip(*faults(jobs, Job, *refused), strict=True)
        fault = fault.fill_null(fault.clone().scatter(list(places), list(reasons)))
    jobs = jobs.with_columns(frame.select("zone", "local_zone", "assumed"))
    if fault.null_count() == len(fault):
        return jobs
    for line, reason, raw in frame.select("line", fault, "raw").drop_nulls("fault").iter_rows():
        upload.reject(line, reason, raw or "")
    return jobs.filter(fault.is_null())


def _count_by_cluster(upload: Upload, jobs: pl.DataFrame) -> None:
    end = pl.col("ended_ms")
    spans = jobs.group_by("cluster", maintain_order=True).agg(
        pl.col("zone").first(), pl.len(), first=end.min(), last=end.max()
    )
    for cluster, zone, count, first_ms, last_ms in spans.iter_rows():
        upload.count(cluster, count, first_ms, last_ms, timezone=zone)
