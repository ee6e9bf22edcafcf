"""Slurm's `sacct` as text, with any columns. Steps are folded into their job."""

import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from pipeline.accounting.formats.shared import values
from pipeline.accounting.formats.shared.normaliser import fault_where, job_format, note
from pipeline.accounting.formats.shared.slurm_jobs import slurm_frames
from pipeline.accounting.formats.shared.tables import TableLayout, headed, headless, table_frames
from pipeline.ingest.uploads import Upload, head_and_pieces
from streams.errors import BadInput

FIELDS = (
    "JobID,Cluster,Partition,Account,User,Group,State,ExitCode,Submit,Start,End,Elapsed,Timelimit,"
    "NNodes,NCPUS,NodeList,ReqMem,AllocTRES,TotalCPU,MaxRSS,ConsumedEnergyRaw,Comment,JobName"
)
"""The columns that fill the whole job record."""
XDMOD_FIELDS = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,"
    "Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)
COMMAND = f"sacct --allusers --duplicates --parsable2 --starttime=DATE --format={FIELDS}"

SOURCES = {
    "job_id": ("jobid", "jobidraw"),
    "cluster": ("cluster",),
    "name": ("jobname",),
    "user": ("user",),
    "group": ("group",),
    "account": ("account",),
    "queue": ("partition",),
    "state": ("state",),
    "exit_code": ("exitcode",),
    "submitted": ("submit",),
    "started": ("start",),
    "ended": ("end",),
    "wall_s": ("elapsedraw", "elapsed"),
    "cpu_s": ("totalcpu",),
    "requested_wall_s": ("timelimitraw", "timelimit"),
    "nodes": ("nnodes", "allocnodes"),
    "cpus": ("ncpus", "alloccpus"),
    "gpus": ("allocgres",),
    "energy_j": ("consumedenergyraw", "consumedenergy"),
    "hosts": ("nodelist",),
    "comment": ("comment",),
    "alloc_tres": ("alloctres",),
    "req_mem": ("reqmem",),
    "max_rss": ("maxrss",),
}
"""For each of our columns, sacct's that give it, best first."""

_KNOWN = {name for names in SOURCES.values() for name in names}
_FREE = (
    *("constraints", "submitline", "jobname", "comment"),
    *("admincomment", "systemcomment", "workdir", "extra", "wckey"),
)
_JOB_ID = r"[0-9]+(?:[_+][0-9]+|_\[[^\]]*\]?)?"
_TIME = r"\d{9,10}|\d.*\d:\d\d:\d\d.{0,6}|Unknown|None|"
_DURATION = r"(?:\d+-)?\d+(?::\d\d){1,2}(?:\.\d+)?|UNLIMITED|Partition_Limit|INVALID|"
_SHAPES = {
    name: re.compile(shape)
    for names, shape in {
        ("jobid", "jobidraw"): rf"{_JOB_ID}(?:\..*)?",
        ("submit", "eligible", "start", "end"): _TIME,
        ("elapsed", "timelimit", "totalcpu", "cputime"): _DURATION,
        ("ncpus", "nnodes", "alloccpus", "uid", "gid", "elapsedraw"): r"[\d.]*[KM]?",
        ("exitcode",): r"\d+:\d+|",
        ("state",): r"[A-Z_]*(?: by \d+)?",
    }.items()
    for name in names
}
_HEADLESS = re.compile(rf'\s*"?{_JOB_ID}"? *[|\x1f]')
_CUT_BY_WIDTH = "sacct cut it to its column's width, which --parsable2 avoids"


def recognise(head: str) -> bool:
    layout = headed(head, _KNOWN)
    named = _KNOWN.intersection(layout.columns if layout else ())
    is_sacct = len(named) >= 4 or named & {"jobid", "jobidraw"}
    return bool(is_sacct or _HEADLESS.match(head) or _xdmod_layout(head))


def header_of(head: str) -> tuple[str, ...]:
    layout = headed(head, _KNOWN)
    return layout.header if layout else ()


def _xdmod_layout(head: str) -> TableLayout | None:
    """Its files have no header."""
    layout = headless(head, XDMOD_FIELDS.split(","))
    if layout is None:
        return None
    layout = replace(layout, shapes=_SHAPES)
    rows = (layout.cells(line[:100_000]) for line in head.split("\n", 20)[:20])
    return layout if any(len(row) >= 26 and layout.fits(row) for row in rows) else None


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    head, pieces = head_and_pieces(upload)
    if not head.strip():
        return
    layout, zone = _layout(upload, head)
    chosen = {
        ours: found
        for ours, names in SOURCES.items()
        if (found := next((name for name in names if name in layout.columns), None))
    }
    required = {"job_id": "JobID", "ended": "End"}
    if missing := [theirs for ours, theirs in required.items() if ours not in chosen]:
        raise BadInput(f"it has no {' and no '.join(missing)} column; this would do: {COMMAND}")
    if not chosen.keys() & {"cpus", "alloc_tres"}:
        note(upload, "without an NCPUS or AllocTRES column no core time is counted", 1, 1)
    renames = {theirs: ours for ours, theirs in chosen.items()}
    tables = (table.rename(renames) for table in table_frames(upload, pieces, layout, renames))
    if layout.spans:
        tables = (_uncut(upload, table) for table in tables)
    for jobs in _folded(upload, tables):
        placed = jobs.with_columns(zone=pl.lit(zone)) if zone else jobs
        yield from slurm_frames(_in_our_units(placed, chosen))


def _layout(upload: Upload, head: str) -> tuple[TableLayout, str | None]:
    layout, zone = headed(head, _KNOWN), None
    if layout is None and upload.columns:
        layout = headless(head, upload.columns)
        if layout is None:
            raise BadInput(f"no line has the {len(upload.columns)} fields that --columns names", 1)
    if layout is None:
        layout, zone = _xdmod_layout(head), upload.timezone or "UTC"
    if layout is None:
        raise BadInput(f"it has no header: name its columns with --columns, or use: {COMMAND}")
    return replace(layout, free=_FREE, shapes=_SHAPES), zone


def _uncut(upload: Upload, rows: pl.DataFrame) -> pl.DataFrame:
    """In an aligned table, a value that ends in `+` is only the start of the real one."""
    cut = pl.col("job_id").str.contains(r"^[^.]*\+$")
    rows = rows.with_columns(fault_where(cut, f"job id: {_CUT_BY_WIDTH}"))
    if "state" in rows:
        whole = {"CANCELLED+": "CANCELLED", "OUT_OF_ME+": "OUT_OF_MEMORY"}
        rows = rows.with_columns(pl.col("state").replace(whole))
    of_job = ~rows["job_id"].str.contains(".", literal=True)
    for name in SOURCES:
        if name in rows and name != "job_id" and (lost := rows[name].str.ends_with("+")).any():
            if len(lines := rows["line"].filter(lost & of_job)):
                note(upload, f"a {name} was left empty: {_CUT_BY_WIDTH}", len(lines), lines[0])
            rows = rows.with_columns(rows[name].set(lost, None))
    return rows


def _folded(upload: Upload, tables: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The jobs' own rows, each with the highest MaxRSS of the steps under it."""
    held = None
    with upload.until_refused():
        for rows in tables:
            rows = _with_ids(rows)
            if "max_rss" in rows:
                rows = rows.with_columns(_scaled("max_rss", 1024))
            jobs = _fold(upload, rows if held is None else pl.concat([held, rows]))
            # The last job's steps may be in the next table.
            ready = jobs.height if rows["last"].any() else max(jobs.height - 1, 0)
            if ready:
                yield jobs.head(ready)
            held = jobs.slice(ready)
    if held is not None and held.height:
        yield held


def _with_ids(rows: pl.DataFrame) -> pl.DataFrame:
    job_id = pl.col("job_id").str.strip_chars()
    unlike = ~job_id.str.contains(rf"^{_JOB_ID}(?:\..*)?$")
    reason = pl.format("'{}' is not a Slurm job id", job_id.str.head(80))
    return rows.with_columns(job_id, fault_where(unlike, reason))


def _fold(upload: Upload, rows: pl.DataFrame) -> pl.DataFrame:
    dotted = rows["job_id"].str.contains(r"^[^\[]*\.").fill_null(False)
    undotted = _undotted_steps(rows)
    is_step = (dotted | undotted) & rows["fault"].is_null()
    if not is_step.any():
        return rows
    job_id = pl.col("job_id")
    above = pl.when(~is_step).then(job_id).forward_fill()
    own = rows.select(job_id.str.starts_with(above + ".").fill_null(False)).to_series() | undotted
    if orphans := (is_step & ~own).sum():
        upload.passed_over["steps whose job is not above them"] += int(orphans)
    if "max_rss" in rows:
        rows = rows.with_columns(pl.when(own | ~is_step).then("max_rss"), job=(~is_step).cum_sum())
        rows = rows.with_columns(pl.col("max_rss").max().over("job")).drop("job")
    return rows.filter(~is_step)


def _undotted_steps(rows: pl.DataFrame) -> pl.Series:
    """A spreadsheet saves step 7.0 as 7. But only a job's own row has a user and a partition."""
    marks = [pl.col(name) != "" for name in ("user", "queue") if name in rows]
    is_job = pl.any_horizontal(False, *marks)
    again = pl.col("job_id") == pl.when(is_job).then("job_id").forward_fill()
    return rows.select((again & ~is_job).fill_null(False)).to_series()


def _scaled(name: str, base: int) -> pl.Expr:
    """A number that may end in K, M, G, T or P."""
    text = pl.col(name).str.strip_chars()
    powers = {prefix: float(base**power) for power, prefix in enumerate("KMGTP", 1)}
    scale = text.str.tail(1).replace_strict(powers, default=1.0)
    return (text.str.strip_chars_end("KMGTP").cast(pl.Float64, strict=False) * scale).alias(name)


def _in_our_units(jobs: pl.DataFrame, chosen: dict[str, str]) -> pl.DataFrame:
    changes: list[pl.Expr] = []
    if "cpu_s" in jobs:  # a zero here only means that nothing was measured
        changes.append(pl.when(pl.col("cpu_s").str.contains("[^0:. ]")).then("cpu_s"))
    if "energy_j" in jobs:
        energy = _scaled("energy_j", 1000)
        changes.append(pl.when(energy > 0).then(energy))
    if chosen.get("requested_wall_s") == "timelimitraw":
        changes.append(pl.lit(values.numbers(jobs["requested_wall_s"]) * 60))
    if "max_rss" in jobs:
        peak = pl.col("max_rss").cast(pl.Int64, strict=False)
        changes.append(
            pl.when(peak > 0).then(pl.format('{{"max_rss_bytes":{}}}', peak)).alias("extra")
        )
    return jobs.with_columns(changes)


FORMAT = job_format("sacct", recognise, frames, header=header_of)
