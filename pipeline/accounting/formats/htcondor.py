"""HTCondor's history file, and the output of `condor_history -long`."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from pipeline.accounting.formats.shared.lines import record_frames
from pipeline.accounting.formats.shared.normaliser import UNFINISHED, job_format
from pipeline.classad.reader import read_ads
from pipeline.ingest.uploads import CUT_SHORT, RawRecord, Upload
from pipeline.site.slurm import MIB
from streams.errors import BadInput

REMOVED, COMPLETED = 3, 4
ATTRIBUTES = frozenset(
    """
    clusterid procid jobbatchname cmd owner acctgroup accountinggroup projectname jobstatus
    exitcode exitsignal exitbysignal qdate jobstartdate jobcurrentstartdate completiondate
    enteredcurrentstatus remotewallclocktime cumulativeremoteusercpu cumulativeremotesyscpu
    remoteusercpu remotesyscpu cpusprovisioned requestcpus gpusprovisioned requestgpus
    memoryprovisioned requestmemory lastremotehost comment jobdescription
    """.split()  # noqa: SIM905
)


def recognise(head: str) -> bool:
    def has(name: str) -> bool:
        return bool(re.search(rf"(?im)(^|[\[;])[ \t]*{name} *= *\d", head))

    return has("JobStatus") and (has("CompletionDate") or has("EnteredCurrentStatus"))


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    return record_frames(_records(upload))


def _records(upload: Upload) -> Iterator[RawRecord]:
    always: frozenset[str] | None = None
    for ad in read_ads(upload.lines(), ATTRIBUTES):
        if isinstance(ad, BadInput):
            yield {"line": ad.line, "raw": "", "fault": str(ad)}
            continue
        names = frozenset(ad.attributes)
        # The last ad may lack only its separator. If it lacks more than those before, it is cut.
        is_cut = not ad.closed and (upload.damaged() or not names >= (always or names))
        always = names & (always or names)
        record = {"fault": CUT_SHORT} if is_cut else _record(ad.attributes)
        yield record | {"line": ad.line, "raw": repr(ad.attributes)}


def _record(ad: dict[str, Any]) -> RawRecord:
    def first(kinds: tuple[type, ...], *names: str) -> Any:
        """An expression, such as the usual RequestMemory, is no record of what the job had."""
        return next((ad[name] for name in names if type(ad.get(name)) in kinds), None)

    def number(*names: str) -> Any:
        return first((int, float), *names)

    def text(*names: str) -> Any:
        return first((str,), *names)

    status, cluster = number("jobstatus"), number("clusterid")
    memory = number("memoryprovisioned", "requestmemory")
    if status is not None and status not in (REMOVED, COMPLETED):
        return {"skip": UNFINISHED}
    signalled = ad.get("exitbysignal") is True
    code = 128 + (number("exitsignal") or 0) if signalled else number("exitcode")
    cpu = [number(f"cumulativeremote{part}cpu", f"remote{part}cpu") for part in ("user", "sys")]
    return {
        "job_id": None if cluster is None else f"{cluster}.{number('procid') or 0}",
        "name": text("jobbatchname") or (text("cmd") or "").rpartition("/")[2],
        "user": text("owner"),
        "account": text("acctgroup", "projectname", "accountinggroup"),
        "state": "cancelled" if status == REMOVED else "failed" if code else "completed",
        "exit_code": code,
        "submitted": number("qdate"),
        # The wall time and the CPU time add up every attempt, so the job starts with the first.
        "started": number("jobstartdate", "jobcurrentstartdate"),
        "ended": number("completiondate") or number("enteredcurrentstatus"),
        "wall_s": number("remotewallclocktime"),
        "cpu_s": sum(filter(None, cpu)) or None,
        "cpus": number("cpusprovisioned", "requestcpus") or 1,
        "gpus": number("gpusprovisioned", "requestgpus"),
        "ram_bytes": memory and memory * MIB,
        "hosts": (text("lastremotehost") or "").rpartition("@")[2],
        "comment": text("comment", "jobdescription"),
    }


FORMAT = job_format("htcondor", recognise, frames, record_end=rb"\n(?:\*\*\*[^\n]*|\r?)\n")
