"""What Slurm's three formats share, so that a run is the same job in each of them.

They give the normaliser's columns, with Slurm's own notation in `job_id`, `state`, `exit_code`,
`hosts`, `alloc_tres` and `req_mem`.
"""

from collections.abc import Iterator
from functools import lru_cache, partial

import polars as pl

from pipeline.accounting.formats.shared import values
from pipeline.accounting.formats.shared.lines import BLOCK_LINES
from pipeline.accounting.formats.shared.normaliser import UNFINISHED, fault_where, with_blanks
from pipeline.site import slurm

MAX_ARRAY_TASKS = 4_000_001
"""Slurm's own limit."""

STATES = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "REVOKED": "cancelled",
    "TIMEOUT": "timeout",
    "DEADLINE": "timeout",
    "OUT_OF_MEMORY": "out_of_memory",
    "NODE_FAIL": "node_failed",
    "BOOT_FAIL": "node_failed",
    "PREEMPTED": "preempted",
    "REQUEUED": "requeued",
    "RESIZING": "requeued",  # this run is over, and the job goes on
}
ONGOING = ("PENDING", "RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING", "STOPPED")

_COLUMNS = (
    *("fault", "skip", "job_id", "state", "exit_code", "started", "ended", "hosts"),
    *("nodes", "cpus", "gpus", "alloc_tres", "req_mem"),
)
_USAGE = ("submitted", "started", "wall_s", "cpu_s", "nodes", "cpus", "gpus", "ram_bytes", "hosts")
_NO_HOSTS = ["None assigned", "(null)"]


def slurm_frames(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    frame = with_blanks(frame, *_COLUMNS)
    states = values.per_distinct(frame["state"], _state, state=pl.String, ongoing=pl.Boolean)
    ongoing = states["ongoing"]
    if (unsure := states["state"].fill_null("unknown") == "unknown").any():
        # To have ended without an end time is an error, but to be in an unknown state is not.
        ongoing |= unsure & (values.stated(frame["ended"]).fill_null("0") == "0")
    unplaced = pl.col("hosts").str.strip_chars_start().is_in(_NO_HOSTS).fill_null(False)
    frame = frame.with_columns(
        states["state"],
        values.map_distinct(frame["exit_code"], _exit_code, pl.String),
        *_resources(frame),
        # Older versions give a job that never ran its end as its start.
        pl.when(~unplaced).then(pl.col("hosts", "started")),
        skip=pl.coalesce("skip", pl.when(ongoing).then(pl.lit(UNFINISHED))),
    )
    yield from _with_array_tasks(_keep_requeued_usage(frame))


def _state(text: str) -> tuple[str | None, bool]:
    word = "".join(text.upper().split()[:1])
    return STATES.get(word, "unknown") if word else None, word in ONGOING


def _exit_code(text: str) -> str | None:
    """Of `status:signal`, as a shell reports it."""
    status, _, signal = text.strip().partition(":")
    number = slurm.amount(signal)
    return str(128 + number) if number and status == "0" else status or None


def _resources(frame: pl.DataFrame) -> pl.DataFrame:
    number = pl.Float64
    listed = frame["alloc_tres"]
    if listed.str.contains("energy=", literal=True).any():  # it would make every row distinct
        listed = listed.str.replace("energy=[^,]*", "")
    found = values.per_distinct(listed, _tres, nodes=number, cpus=number, gpus=number, ram=number)
    nodes, cpus = (_count(frame[name], found[name]) for name in ("nodes", "cpus"))
    gpus, ram = found["gpus"], found["ram"]
    if frame["gpus"].null_count() < frame.height:
        gres = values.map_distinct(frame["gpus"], slurm.gres_gpus, number)
        gpus = gpus.zip_with(gres == 0, gres)
    if ram.has_nulls():
        asked = frame["req_mem"].set(ram.is_not_null(), None)
        sizes = values.per_distinct(asked, _memory, job=number, cpu=number, node=number)
        cpu_count, node_count = (count.cast(number, strict=False) for count in (cpus, nodes))
        ram = ram.fill_null(sizes["job"]).fill_null(sizes["cpu"] * cpu_count)
        ram = ram.fill_null(sizes["node"] * node_count)
    return pl.DataFrame({"nodes": nodes, "cpus": cpus, "gpus": gpus, "ram_bytes": ram})


def _count(text: pl.Series, in_tres: pl.Series) -> pl.Series:
    """The column's figure, else that in the TRES. Older versions print 1024 as `1K`."""
    amounts = partial(values.map_distinct, read=slurm.amount, dtype=pl.Float64)
    counts = values.in_turn(text, values.numbers, amounts)
    counts = counts.set(counts == 0, None).fill_null(in_tres).fill_null(counts)
    if not counts.has_nulls():
        return counts
    return counts.cast(pl.String).fill_null(text)  # for the user to hear of


@lru_cache(maxsize=50_000)
def _tres(text: str) -> tuple[float | None, ...]:
    tres = slurm.parse_tres(text)
    gpus = slurm.tres_gpus(tres) if tres else None
    counts = tres.get("node"), tres.get("cpu"), gpus, tres.get("mem") or None
    return tuple(None if count is None else float(count) for count in counts)


def _memory(text: str) -> tuple[float | None, ...]:
    """A request's bytes: for the whole job, for each CPU, or for each node."""
    counts = ((None, None), (1, None), (None, 1))
    sizes = (slurm.memory_bytes(text.strip(), cpus, nodes) for cpus, nodes in counts)
    return tuple(size and float(size) for size in sizes)


def _keep_requeued_usage(frame: pl.DataFrame) -> pl.DataFrame:
    """A job cancelled in the second of its requeue has two rows with one identity.

    The second is of no run at all, and must not correct the first one's usage to nothing.
    """
    requeued = frame["state"].is_in(["requeued", "node_failed", "preempted"])
    if not requeued.any():
        return frame
    identity = frame.select(pl.concat_str("job_id", "ended", separator=" ")).to_series()
    repeats = identity.is_in(identity.filter(requeued).implode()) & (frame["state"] == "cancelled")
    usage = [name for name in _USAGE if name in frame]
    return frame.with_columns(pl.when(~repeats.fill_null(False)).then(pl.col(usage)))


def _with_array_tasks(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """A row such as `7_[3-6]` stands for several jobs. They follow the frame's other rows."""
    ranged = frame["job_id"].str.contains("_[", literal=True).fill_null(False)
    if not ranged.any():
        yield frame
        return
    arrays = frame.filter(ranged)
    spans = [_tasks(job_id) for job_id in arrays["job_id"]]
    advice = "the range of array tasks is unreadable or cut; run sacct with SLURM_BITSTR_LEN=0"
    lost = pl.Series([not tasks for tasks in spans]) & arrays["skip"].is_null()
    arrays = arrays.with_columns(
        weight=pl.Series([sum(map(len, tasks)) or 1 for tasks in spans]),
        fault=fault_where(lost, advice),
    )
    ended = arrays["skip"].is_null() & arrays["fault"].is_null()
    yield pl.concat([frame.filter(~ranged), arrays.filter(~ended)], how="diagonal")
    rows: list[int] = []
    tasks: list[int] = []
    for row in ended.arg_true():
        for span in spans[row]:
            for at in range(0, len(span), BLOCK_LINES):
                tasks += span[at : at + BLOCK_LINES]
                rows += [row] * (len(tasks) - len(rows))
                if len(rows) >= BLOCK_LINES:
                    yield _numbered(arrays[rows], tasks)
                    rows, tasks = [], []
    if rows:
        yield _numbered(arrays[rows], tasks)


def _tasks(job_id: str) -> list[range]:
    inside = job_id.strip().partition("_[")[2]
    spans = slurm.array_tasks(inside[:-1]) if inside.endswith("]") else None
    return spans if spans and sum(map(len, spans)) <= MAX_ARRAY_TASKS else []


def _numbered(arrays: pl.DataFrame, tasks: list[int]) -> pl.DataFrame:
    array = pl.col("job_id").str.split("[").list.first()
    return arrays.with_columns(job_id=array + pl.Series(tasks).cast(pl.String))
