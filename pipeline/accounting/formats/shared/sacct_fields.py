"""sacct's columns: how wide they are, what their values look like, and which of them we read."""

import re

from pipeline.accounting.formats.shared.layouts import TableKind

JOB_ID = r"[0-9]+(?:[_+][0-9]+|_\[[^\]]*\]?)?"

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
    "max_rss": ("maxrss", "tresusageinmax"),
    "core_s": ("cputimeraw", "cputime"),
    "suspended_s": ("suspended",),
    "user_cpu": ("usercpu",),
    "system_cpu": ("systemcpu",),
    "req_tres": ("reqtres",),
    "req_cpus": ("reqcpus",),
    "req_nodes": ("reqnodes",),
    "req_gpus": ("reqgres",),
}
"""For each of our columns, sacct's that give it, best first."""

_NEEDLESS_BESIDE = {
    "core_s": [{"cpus", "wall_s"}],
    "suspended_s": [{"wall_s", "ended"}],
    "user_cpu": [{"cpu_s"}],
    "system_cpu": [{"cpu_s"}],
    "req_tres": [{"alloc_tres"}],
    "req_cpus": [{"cpus"}, {"alloc_tres"}, {"core_s"}],
    "req_nodes": [{"nodes"}, {"alloc_tres"}, {"hosts"}],
    "req_gpus": [{"gpus"}, {"alloc_tres"}],
}


def sources_in(columns: tuple[str, ...]) -> dict[str, str]:
    """For each of our columns that a table can fill, the one of its own that does so."""
    found = {
        ours: theirs
        for ours, names in SOURCES.items()
        if (theirs := next((name for name in names if name in columns), None))
    }
    return {
        ours: theirs
        for ours, theirs in found.items()
        if not any(others <= found.keys() for others in _NEEDLESS_BESIDE.get(ours, ()))
    }


_COUNT = r"\d[\d.,]*[KMGTP]?"
_SIZE = rf"(?:{_COUNT}[cn?]?)?"
_CLOCK = r"(?:\d+-|\d+ days?,? )?\d+(?::\d\d){1,2}(?:[.,]\d+)?|\d+ days?|INVALID"
_EPOCH = r"\d{10}(?:\d{3}){0,3}(?:\.0)?"
"""From seconds to nanoseconds. One of another length has been cut."""
_TIME = _EPOCH + r"|.{0,30}\d:\d\d:\d\d.{0,20}|\d{8}T\d{6}|Unknown|None|NaT"
_TRES = r"(?:[\w/:.-]+=[\w.:-]*,?)*+"
_FIELDS = {
    rf"{JOB_ID}(?:[.,+].*)?": "jobid:12 jobidraw:12",
    _TIME: "eligible:19 end:19 start:19 submit:19",
    _CLOCK: "cputime:10 suspended:10 systemcpu:10 totalcpu:10 usercpu:10",
    rf"{_CLOCK}|\d+": "elapsed:10",
    f"{_CLOCK}|UNLIMITED|Partition_?Limit|Partition\\+|": (
        "avecpu:10 mincpu:10 planned:10 plannedcpu:10 reserved:10 resvcpu:10 timelimit:10"
    ),
    rf"{_COUNT}|UNLIMITED|Partition_?Limit|Partition\+|INVALID|": "timelimitraw:10",
    _COUNT: "alloccpus:10 cputimeraw:10 elapsedraw:10 ncpus:10 nnodes:8 reqcpus:8",
    rf"{_SIZE}\+?": (
        "allocnodes:10 associd:7 avediskread:14 avediskwrite:14 avepages:10 averss:10 avevmsize:10 "
        "consumedenergy:14 consumedenergyraw:17 dbindex:21 gid:6 maxdiskread:12 maxdiskreadtask:15 "
        "maxdiskwrite:12 maxdiskwritetask:16 maxpages:8 maxpagestask:14 maxrss:10 maxrsstask:10 "
        "maxvmsize:10 maxvmsizetask:14 mincputask:10 ntasks:8 plannedcpuraw:13 priority:10 "
        "qosraw:6 reqmem:10 reqnodes:8 reservationid:8 restarts:8 resvcpuraw:10 segmentsize:11 "
        "uid:6 wckeyid:10"
    ),
    r"\d+:\d+|": "derivedexitcode:15 exitcode:8",
    r"[A-Z_]*(?: by \d+)?\+?": "state:10",
    r"|Unknown|[A-Z][a-z]+": "layout:9",
    rf"{_TRES}|\S*\+": (
        "alloctres:10 reqtres:10 tresusageinave:14 tresusageinmax:14 tresusageinmaxnode:18 "
        "tresusageinmaxtask:18 tresusageinmin:14 tresusageinminnode:18 tresusageinmintask:18 "
        "tresusageintot:14 tresusageoutave:15 tresusageoutmax:15 tresusageoutmaxnode:19 "
        "tresusageoutmaxtask:19 tresusageoutmin:15 tresusageoutminnode:19 tresusageoutmintask:19 "
        "tresusageouttot:15"
    ),
    r"\S*|None assigned": "cluster:10 nodelist:15 partition:10 user:9",
    "": (
        "account:10 admincomment:15 allocgres:12 avecpufreq:10 blockid:16 comment:14 "
        "constraints:19 container:19 extra:14 failednode:8 flags:19 group:9 jobname:10 licenses:10 "
        "maxdiskreadnode:15 maxdiskwritenode:16 maxpagesnode:12 maxrssnode:10 maxvmsizenode:14 "
        "mcslabel:12 mincpunode:10 qos:10 qosreq:10 reason:22 reqcpufreq:10 reqcpufreqgov:13 "
        "reqcpufreqmax:13 reqcpufreqmin:13 reqgres:12 reservation:20 sluid:14 stderr:20 stdin:20 "
        "stdout:20 submitline:20 systemcomment:15 wckey:10 workdir:20"
    ),
}
"""The columns and their widths, by the shape of their values."""
_COLUMNS = sorted(
    (*column.split(":"), shape) for shape, columns in _FIELDS.items() for column in columns.split()
)

_ANY, _PATH, _WORD = r".*", r"(?:[/~].*)?", r"\S*"
_TEXTS = {
    "constraints": r"(?:[\w(\[](?:\S*[\w)\]])?)?",
    "submitline": r"(?:(?:/\S*/)?(?:sbatch|srun|salloc)\b.*)?",
    "jobname": _ANY,
    "comment": _ANY,
    "admincomment": _ANY,
    "systemcomment": _ANY,
    "workdir": _PATH,
    "extra": _ANY,
    "stdout": _WORD,
    "stderr": _WORD,
    "stdin": _WORD,
    "container": _PATH,
    "licenses": _WORD,
    "wckey": _ANY,
}

_THOUSANDS = r"\d{1,3}(?:[, ]\d{3})+"
_LISTS = {
    _TRES: [name for name, _, _ in _COLUMNS if "tres" in name],
    r"[\w.-]+(?:,[\w.-]+)+": ["partition", "flags"],
    r"None assigned|[A-Za-z][\w\[\].-]*(?:,[\w\[\].-]+)+": ["nodelist"],
    r"CANCELLED by \d+": ["state"],
    r"[\d/.-]{6,10} \d\d?:\d\d:\d\d[\d.:+Z-]*": ["eligible", "end", "start", "submit"],
    _THOUSANDS: [name for name, _, shape in _COLUMNS if shape.startswith((_COUNT, _SIZE))],
}

SACCT = TableKind(
    known={name for names in SOURCES.values() for name in names},
    keys=SOURCES["job_id"],
    end="end",
    shapes={name: re.compile(shape) for name, _, shape in _COLUMNS if shape},
    texts={name: re.compile(shape, re.DOTALL) for name, shape in _TEXTS.items()},
    barred=("constraints", "submitline"),
    names=("user", "account", "partition", "group"),
    lists={name: re.compile(shape) for shape, names in _LISTS.items() for name in names},
    widths={name: int(width) for name, width, _ in _COLUMNS},
)
