"""Slurm's `sacct` as text, with any columns. Steps are folded into their job."""

import re
from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from pipeline.accounting.formats.shared import values
from pipeline.accounting.formats.shared.layouts import TableLayout, first_lines, headed, headless
from pipeline.accounting.formats.shared.normaliser import fault_where, job_format, note
from pipeline.accounting.formats.shared.sacct_durations import in_seconds
from pipeline.accounting.formats.shared.sacct_fields import JOB_ID, SACCT, SOURCES, sources_in
from pipeline.accounting.formats.shared.sacct_steps import folded
from pipeline.accounting.formats.shared.slurm_jobs import slurm_frames
from pipeline.accounting.formats.shared.spreadsheets import plain_numbers
from pipeline.accounting.formats.shared.tables import Blocks, sections, table_frames
from pipeline.ingest.uploads import Upload, head_and_pieces
from pipeline.site.hostlists import count_hosts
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

_HEADLESS = re.compile(rf'\s*"?{JOB_ID}"? *[|\x1f]')
_CUT_BY_WIDTH = "sacct cut it to its column's width, which --parsable2 avoids"
_WHOLE = (
    *("cpus", "nodes", "wall_s", "requested_wall_s", "core_s", "energy_j", "max_rss"),
    *("req_cpus", "req_nodes", "req_mem"),
)
_REQUESTS = {"req_cpus": "cpus", "req_nodes": "nodes", "req_gpus": "gpus"}


def recognise(head: str) -> bool:
    layout = headed(head, SACCT)
    named = set(layout.columns if layout else ()).intersection(SACCT.known)
    is_sacct = len(named) >= 4 or named.intersection(SACCT.keys)
    return bool(is_sacct or _HEADLESS.match("".join(first_lines(head)[:1])) or _xdmod_layout(head))


def header_of(head: str) -> tuple[str, ...]:
    layout = headed(head, SACCT)
    return layout.header if layout else ()


def _xdmod_layout(head: str) -> TableLayout | None:
    """Its files have no header."""
    layout = headless(head, XDMOD_FIELDS.split(","), SACCT)
    if layout is None or layout.by_spaces:
        return None
    rows = map(layout.cells, first_lines(head))
    return layout if any(len(row) >= 26 and layout.fits(row[:16]) for row in rows) else None


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    head, pieces = head_and_pieces(upload)
    if not first_lines(head) and not headed(head, SACCT):
        return
    first, zone = _layout(upload, head)
    for layout, blocks in sections(upload, pieces, first):
        chosen = _sources(upload, layout)
        for jobs in folded(upload, _tables(upload, blocks, layout, chosen), layout.separator):
            jobs = _in_our_units(_from_equivalents(jobs), chosen)
            for frame in slurm_frames(jobs.with_columns(zone=pl.lit(zone)) if zone else jobs):
                yield frame if "ended" in chosen else _ended_by_length(frame)


def _layout(upload: Upload, head: str) -> tuple[TableLayout, str | None]:
    layout, zone = headed(head, SACCT), None
    if layout is None and upload.columns:
        layout = headless(head, upload.columns, SACCT)
        if layout is None:
            raise BadInput(f"no line has the {len(upload.columns)} fields that --columns names", 1)
    if layout is None:
        layout, zone = _xdmod_layout(head), upload.timezone or "UTC"
    if layout is None:
        raise BadInput(f"it has no header: name its columns with --columns, or use: {COMMAND}")
    return layout, zone


def _sources(upload: Upload, layout: TableLayout) -> dict[str, str]:
    """The table's column for each of ours. The user hears what it cannot tell."""
    chosen = sources_in(layout.columns)
    # Without the state, a running job would seem to end now.
    has_end = "ended" in chosen or chosen.keys() >= {"started", "wall_s", "state"}
    required = {"JobID": "job_id" in chosen, "End": has_end}
    if missing := [name for name, given in required.items() if not given]:
        raise BadInput(f"it has no {' and no '.join(missing)} column; this would do: {COMMAND}")
    line = max(layout.first_line - 1, 1)
    if not chosen.keys() & {"ended", "suspended_s"}:
        note(upload, "without an End or Suspended column, a suspended job ends too soon", 1, line)
    divisible = "core_s" in chosen and chosen.keys() & {"started", "wall_s"}
    if not (divisible or chosen.keys() & {"cpus", "alloc_tres"}):
        asked = chosen.keys() & {"req_cpus", "req_tres"}
        what = "the cores requested are counted" if asked else "no core time is counted"
        note(upload, f"without an NCPUS or AllocTRES column {what}", 1, line)
    return chosen


def _tables(
    upload: Upload, blocks: Blocks, layout: TableLayout, chosen: dict[str, str]
) -> Iterator[pl.DataFrame]:
    renames = {theirs: ours for ours, theirs in chosen.items()}
    # sacct's own clocks and sizes are no numbers, but a spreadsheet's user may have made them so.
    own = () if layout.quoted else ("elapsed", "timelimit", "reqmem")
    whole = [name for name in _WHOLE if chosen.get(name) not in own]
    for table in table_frames(upload, blocks, layout, renames):
        rows = table.rename(renames)
        rows = _uncut(upload, rows) if layout.by_spaces else rows
        rows = plain_numbers(in_seconds(upload, rows, chosen), layout.separator, whole, ["cpu_s"])
        if chosen.get("max_rss") == "tresusageinmax":
            rows = rows.with_columns(_in_tres("max_rss", "mem"))
        yield rows.with_columns(_scaled("max_rss", 1024)) if "max_rss" in rows else rows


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


def _scaled(name: str, base: int) -> pl.Expr:
    """A number that may end in K, M, G, T or P."""
    text = pl.col(name).str.strip_chars()
    powers = {prefix: float(base**power) for power, prefix in enumerate("KMGTP", 1)}
    scale = text.str.tail(1).replace_strict(powers, default=1.0)
    return (text.str.strip_chars_end("KMGTP").cast(pl.Float64, strict=False) * scale).alias(name)


def _in_tres(column: str, name: str) -> pl.Expr:
    return pl.col(column).str.extract(rf"(?:^|,) *{name}=([^,]+)")


def _from_equivalents(jobs: pl.DataFrame) -> pl.DataFrame:
    """Fill the columns that the table lacks from those that say the same, or else the request."""
    if "user_cpu" in jobs and "system_cpu" in jobs:
        used = values.seconds(jobs["user_cpu"]) + values.seconds(jobs["system_cpu"])
        jobs = jobs.with_columns(cpu_s=used.round(3).cast(pl.String))
    unmetered = "alloc_tres" in jobs and "energy_j" not in jobs
    if unmetered and jobs["alloc_tres"].str.contains("energy=", literal=True).any():
        jobs = jobs.with_columns(energy_j=_in_tres("alloc_tres", "energy"))
    if "hosts" in jobs and not {"nodes", "alloc_tres"}.intersection(jobs.columns):
        jobs = jobs.with_columns(nodes=values.map_distinct(jobs["hosts"], _host_count, pl.String))
    jobs = jobs.rename(_REQUESTS, strict=False)
    if "req_tres" not in jobs:
        return jobs
    asked = pl.col("req_tres")
    return jobs.with_columns(
        alloc_tres=asked.str.replace(r"(^|,)cpu=[^,]*", "") if "core_s" in jobs else asked
    )


def _host_count(hosts: str) -> str | None:
    with suppress(ValueError):
        if hosts.strip() not in ("", "None assigned"):
            return str(count_hosts(hosts))
    return None


def _ended_by_length(jobs: pl.DataFrame) -> pl.DataFrame:
    never = values.stated(jobs["started"]).is_null()
    reason = pl.lit("jobs that never started, whose end only the End column gives")
    return jobs.with_columns(
        skip=pl.coalesce("skip", pl.when(never).then(reason)), ends_by_length=True
    )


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
