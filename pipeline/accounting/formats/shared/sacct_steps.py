"""Tell sacct's steps from its jobs, also where a spreadsheet took the ids for numbers."""

from collections.abc import Iterator

import polars as pl

from pipeline.accounting.formats.shared.normaliser import fault_where
from pipeline.accounting.formats.shared.sacct_fields import JOB_ID
from pipeline.accounting.formats.shared.values import GROUP_MARKS, all_integers, ungrouped
from pipeline.ingest.uploads import Upload

_NUMBER = rf"^[0-9]+[.,{GROUP_MARKS}][0-9]"
_ID = pl.col("job_id")


def folded(
    upload: Upload, tables: Iterator[pl.DataFrame], separator: str
) -> Iterator[pl.DataFrame]:
    """The jobs' own rows, each with the highest `max_rss` of the steps under it."""
    held, as_floats = None, True
    for rows in tables:
        rows = rows.with_columns(_ID.str.strip_chars())
        as_floats = as_floats and not rows["job_id"].str.contains(r"^\d+$").any()
        rows = _without_three_decimals(rows, separator) if as_floats else rows
        rows = rows if held is None else pl.concat([held, rows])
        jobs = _fold(upload, _with_ids(rows, as_floats))
        # The last job's steps may be in the next table.
        ready = jobs.height if rows["last"].any() else max(jobs.height - 1, 0)
        if ready:
            yield jobs.head(ready)
        held = jobs.slice(ready)
    if held is not None and held.height:
        yield held


def _marks(rows: pl.DataFrame) -> list[pl.Expr]:
    """Only a job's own row has these."""
    return [(pl.col(n) != "") & (pl.col(n) != " ") for n in ("user", "queue") if n in rows]


def _without_three_decimals(rows: pl.DataFrame, separator: str) -> pl.DataFrame:
    """`7.000` is `7.0`, except among ids such as `6.999`, or alone with no commas around it."""
    ids = rows["job_id"]
    round_ids = ids.filter(ids.str.contains(r"^\d+[.,]000$")).unique()
    if len(round_ids) < 2 and not (separator == "," and round_ids.str.ends_with(".000").any()):
        return rows
    stem = _ID.str.extract(r"^(\d+)")
    is_job = pl.any_horizontal(stem.ne_missing(stem.shift()), *_marks(rows))
    marked = rows.select(is_job).to_series() & ungrouped(ids).is_not_null()
    if (marked & ~ids.is_in(round_ids.implode())).any():
        return rows
    return rows.with_columns(_ID.str.replace(r"^(\d+)[.,](\d+?)0*$", "$1.$2"))


def _with_ids(rows: pl.DataFrame, as_floats: bool) -> pl.DataFrame:
    if all_integers(rows["job_id"]):
        return rows
    if rows["job_id"].str.contains(_NUMBER).any():
        rows = _with_plain_ids(rows, as_floats)
    unlike = ~_ID.str.contains(rf"^{JOB_ID}(?:\..*)?$") | _ID.str.contains(r"^\d\.\d+[eE]\+?\d+$")
    reason = pl.format("'{}' is not a Slurm job id", _ID.str.head(80))
    return rows.with_columns(fault_where(unlike, reason))


def _with_plain_ids(rows: pl.DataFrame, as_floats: bool) -> pl.DataFrame:
    """`7.0` and `1.234` are steps under their jobs, and elsewhere may be the jobs 7 and 1234."""
    marks = _marks(rows)
    rows = rows.with_columns(ungrouped(rows["job_id"]).alias("digits"))
    rows = rows.with_columns(_ID.str.replace(r"^(\d+),(\d\d?)$", "$1.$2"))
    stem, digits = _ID.str.extract(r"^(\d+)"), pl.col("digits")
    bare = pl.when(_ID.str.contains(r"^\d+$")).then(_ID).forward_fill()
    under_its_job = stem.eq_missing(bare)
    is_first = stem.ne_missing(stem.shift()) & as_floats
    if marks:
        marked = pl.any_horizontal(marks)
        # Unless a job has such an id too, these are steps that were listed without their jobs.
        jobs_look_so = (marked & _ID.str.contains(r"^[\d.]+$")).any()
        is_job = (marked & (~under_its_job | as_floats)) | (is_first & jobs_look_so)
    else:
        is_job = is_first | (_after_the_row_above(rows) & as_floats)
    like_a_step = _ID.str.contains(r"^\d+\.\d+$")
    if not marks:
        doubtful = digits.is_not_null() & like_a_step & ~under_its_job
        reason = pl.format("'{}' may be a step or a job; save ids without thousands marks", _ID)
        rows = rows.with_columns(fault_where(doubtful, reason))
    grouped = pl.when(digits.is_not_null() & (is_job | ~like_a_step)).then(digits)
    job_id = grouped.when(is_job & _ID.str.contains(r"^\d+\.0+$")).then(stem).otherwise(_ID)
    return rows.with_columns(job_id=job_id).drop("digits")


def _after_the_row_above(rows: pl.DataFrame) -> pl.Expr:
    """As a requeued job's next run is, and no first step. Times that start with the year sort."""
    if "started" not in rows or "ended" not in rows:
        return pl.lit(False)
    started, above = pl.col("started"), pl.col("ended").shift()
    sortable = started.str.contains(r"^\d{4}") & (started.str.len_bytes() == above.str.len_bytes())
    return (sortable & (started >= above) & (pl.col("ended") > above)).fill_null(False)


def _fold(upload: Upload, rows: pl.DataFrame) -> pl.DataFrame:
    dotted = rows["job_id"].str.contains(".", literal=True).fill_null(False)
    if dotted.any():  # a cut range of tasks ends in dots too
        dotted &= rows["job_id"].str.contains(r"^[^\[]*\.").fill_null(False)
    undotted = _undotted_steps(rows)
    is_step = (dotted | undotted) & rows["fault"].is_null()
    if not is_step.any():
        return rows
    above = pl.when(~is_step).then(_ID).forward_fill()
    own = rows.select(_ID.str.starts_with(above + ".").fill_null(False)).to_series() | undotted
    if orphans := (is_step & ~own).sum():
        upload.passed_over["steps whose job is not above them"] += int(orphans)
    if "max_rss" in rows:
        rows = rows.with_columns(pl.when(own | ~is_step).then("max_rss"), job=(~is_step).cum_sum())
        rows = rows.with_columns(pl.col("max_rss").max().over("job")).drop("job")
    return rows.filter(~is_step)


def _undotted_steps(rows: pl.DataFrame) -> pl.Series:
    """A spreadsheet saves step 7.0 as 7."""
    is_job = pl.any_horizontal(False, *_marks(rows))
    if rows.select(is_job.all()).item():
        return pl.repeat(False, rows.height, eager=True)
    again = pl.when(is_job).then(_ID).forward_fill() == _ID
    return rows.select((again & ~is_job).fill_null(False)).to_series()
