"""An HTCondor job, from its ad in whatever form it was."""

from collections.abc import Callable
from typing import Any

from pipeline.accounting.formats.shared.normaliser import UNFINISHED
from pipeline.accounting.formats.shared.values import positive
from pipeline.classad.values import Formula
from pipeline.ingest.uploads import RawRecord
from pipeline.site.slurm import MIB

JobAd = dict[str, Any]
"""By lower-case name."""

REMOVED, COMPLETED = 3, 4
SCHEDULER, PARALLEL, LOCAL = 7, 11, 12
ATTRIBUTES = frozenset(
    """
    clusterid procid jobbatchname cmd owner acctgroup accountinggroup projectname jobstatus
    exitcode exitsignal exitbysignal qdate jobstartdate jobcurrentstartdate completiondate
    enteredcurrentstatus remotewallclocktime cumulativeremoteusercpu cumulativeremotesyscpu
    remoteusercpu remotesyscpu lastremotehost comment jobdescription jobuniverse maxhosts
    cpusprovisioned requestcpus machineattrcpus0 match_exp_job_glidein_cpus
    gpusprovisioned requestgpus machineattrgpus0 match_exp_job_glidein_gpus assignedgpus
    memoryprovisioned requestmemory machineattrmemory0 match_exp_job_glidein_memory
    """.split()  # noqa: SIM905
)


def job_record(ad: JobAd, whole_ad: Callable[[], JobAd]) -> RawRecord:
    """`ad` needs only the `ATTRIBUTES`. The others are asked for if an expression needs them."""

    def first(kinds: tuple[type, ...], *names: str) -> Any:
        return next((ad[name] for name in names if type(ad.get(name)) in kinds), None)

    def number(*names: str) -> Any:
        return first((int, float), *names)

    def text(*names: str) -> Any:
        return first((str,), *names)

    status, cluster = number("jobstatus"), number("clusterid")
    job_id = ".".join(str(part).removesuffix(".0") for part in (cluster, number("procid") or 0))
    if status is not None and status not in (REMOVED, COMPLETED):
        return {"skip": UNFINISHED}
    signalled = ad.get("exitbysignal") is True
    code = 128 + (number("exitsignal") or 0) if signalled else number("exitcode")
    cpu = [number(f"cumulativeremote{part}cpu", f"remote{part}cpu") for part in ("user", "sys")]
    return {
        "job_id": None if cluster is None else job_id,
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
        **_resources(ad, whole_ad),
        "hosts": (text("lastremotehost") or "").rpartition("@")[2],
        "comment": text("comment", "jobdescription"),
    }


def _resources(ad: JobAd, whole_ad: Callable[[], JobAd]) -> RawRecord:
    cpus, gpus, memory = (_held(name, ad, whole_ad) for name in ("cpus", "gpus", "memory"))
    if gpus is None and isinstance(assigned := ad.get("assignedgpus"), str):
        gpus = len(assigned.replace(",", " ").split())
    universe, request = ad.get("jobuniverse"), ad.get("requestcpus")
    nodes = positive(str(ad.get("maxhosts"))) if universe == PARALLEL else None
    is_unknown = isinstance(request, Formula) and not cpus
    cpus, gpus, memory = (each and each * (nodes or 1) for each in (cpus or 1, gpus, memory))
    if universe in (SCHEDULER, LOCAL):  # these run on the submit host, in no slot
        cpus, gpus = 0, gpus and 0
    elif is_unknown:
        cpus = str(request)  # which is left empty, with a note
    return {"nodes": nodes, "cpus": cpus, "gpus": gpus, "ram_bytes": memory and memory * MIB}


def _held(resource: str, ad: JobAd, whole_ad: Callable[[], JobAd]) -> Any:
    """What the slot had, or a plain request. An expression's value may be another after the run."""
    request = ad.get(f"request{resource}")
    for stated in ad.get(f"{resource}provisioned"), request:
        if type(stated) in (int, float):
            return stated
    if request is None and resource != "cpus":
        return None
    for name in f"machineattr{resource}0", f"match_exp_job_glidein_{resource}":
        if matched := positive(str(ad.get(name))):
            return matched
    # The default request for memory only repeats what the job used.
    if isinstance(request, Formula) and "memoryusage" not in request.text.lower():
        from pipeline.classad.evaluate import value_of

        request = value_of(f"request{resource}", whole_ad())
    return positive(str(request))
