"""What Slurm's three formats share, so that a run is the same job in each of them.

They give the normaliser's columns, with Slurm's own notation in `job_id`, `state`, `exit_code`,
`hosts`, `alloc_tres` and `req_mem`.
"""

from collections.abc import Iterator
from functools import lru_cache

import polars as pl

from pipeline.accounting.formats.shared import values
from pipeline.accounting.formats.shared.lines import BLOCK_LINES
from pipeline.accounting.formats.shared.normaliser import UNFINISHED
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
_NO_HOSTS = ["None assigned", "(null)"]


def slurm_frames(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    missing = (name for name in _COLUMNS if name not in frame)
    frame = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in missing)
    text = pl.String
    outcome = values.per_distinct(
        frame, ["state", "exit_code"], _outcome, state=text, exit_code=text, ongoing=pl.Boolean
    )
    endless = values.stated(frame["ended"]).fill_null("0") == "0"
    # A job that ended without an end time is an error, and one in an unknown state is not.
    ongoing = outcome["ongoing"] | (endless & (outcome["state"].fill_null("unknown") == "unknown"))
    unplaced = pl.col("hosts").is_in(_NO_HOSTS).fill_null(False)
    frame = frame.with_columns(
        *outcome.drop("ongoing"),
        *_resources(frame),
        # Older versions give a job that never ran its end as its start.
        pl.when(~unplaced).then(pl.col("hosts", "started")),
        skip=pl.coalesce("skip", pl.when(ongoing).then(pl.lit(UNFINISHED))),
    )
    yield from _with_array_tasks(frame)


def _outcome(state: str | None, code: str | None) -> tuple[str | None, str | None, bool]:
    word = "".join((state or "").upper().split()[:1])
    status, _, signal = (code or "").strip().partition(":")
    if signal.isascii() and signal.isdigit() and 0 < int(signal[:3]) < 128 and status == "0":
        status = str(128 + int(signal[:3]))  # as a shell reports it
    return STATES.get(word, "unknown") if word else None, status, word in ONGOING


def _resources(frame: pl.DataFrame) -> pl.DataFrame:
    tres = frame["alloc_tres"]
    if tres.str.contains("energy=", literal=True).any():  # it would make every row distinct
        frame = frame.with_columns(tres.str.replace(r"energy=[^,]*", "", literal=False))
    keys = ["alloc_tres", "req_mem", "nodes", "cpus", "gpus"]
    text = pl.String
    return values.per_distinct(
        frame, keys, _allocation, nodes=text, cpus=text, gpus=text, ram_bytes=pl.Float64
    )


@lru_cache(maxsize=50_000)
def _allocation(
    alloc_tres: str | None,
    req_mem: str | None,
    nodes: str | None,
    cpus: str | None,
    gres: str | None,
) -> tuple[str | None, str | None, str | None, float | None]:
    tres = slurm.parse_tres(alloc_tres or "")
    node_count = slurm.amount(nodes or "") or tres.get("node")
    cpu_count = slurm.amount(cpus or "") or tres.get("cpu")
    gpus = slurm.tres_gpus(tres) if tres else None
    if not gpus and gres:
        gpus = slurm.gres_gpus(gres)
    ram = tres.get("mem") or slurm.memory_bytes((req_mem or "").strip(), cpu_count, node_count)
    return (
        str(node_count) if node_count else None if nodes == "0" else nodes,
        str(cpu_count) if cpu_count else cpus,
        None if gpus is None else str(gpus),
        ram and float(ram),
    )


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
        fault=pl.coalesce("fault", pl.when(lost).then(pl.lit(advice))),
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


def job_id(
    own: float | None,
    array: float | None,
    task: str | float | None,
    het: tuple[float | None, float | None],
) -> str | None:
    """The id that users see: `7`, `7_3` for an array's task, `7+1` for a heterogeneous part."""
    if array and task is not None:
        return f"{array:.0f}_[{task}]" if isinstance(task, str) else f"{array:.0f}_{task:.0f}"
    if het[0] and het[1] is not None:
        return f"{het[0]:.0f}+{het[1]:.0f}"
    return None if own is None else f"{own:.0f}"
