"""The Open Grid Forum's Usage Records, and EMI's Compute Accounting Records that extend them."""

import re
from collections.abc import Iterator

import polars as pl

from pipeline.accounting.formats.shared import elements, values
from pipeline.accounting.formats.shared.lines import extra, record_frames
from pipeline.accounting.formats.shared.normaliser import UNFINISHED, job_format
from pipeline.accounting.formats.shared.values import host_list, size_bytes
from pipeline.ingest.uploads import RawRecord, Upload

STATES = {"completed": "completed", "failed": "failed", "aborted": "cancelled"}
ONGOING = ("queued", "started", "held", "suspended")
RESOURCES = dict.fromkeys(("cpus", "ncpus", "cores", "processors", "requestcpus"), "OtherCpus") | (
    dict.fromkeys(("gpus", "ngpus", "requestgpus"), "GPUs")
)
"""Producers give what the schema lacks as a `Resource`, with a description of their own."""


def recognise(head: str) -> bool:
    tags = r"<(\w+:)?((Job)?UsageRecords?|RecordIdentity|JobIdentity)\b"
    return elements.is_xml(head) and bool(re.search(tags, head))


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    batches = elements.element_batches(upload, "UsageRecord", "JobUsageRecord", "Usage")
    for frame in record_frames(_record(element) for batch in batches for element in batch):
        if "cpu_s" in frame:
            whole, user, system = (
                values.seconds(frame[n]) for n in ("cpu_s", "user_s", "system_s")
            )
            parts = pl.sum_horizontal(user, system)
            stated = user.is_not_null() | system.is_not_null()
            frame = frame.with_columns(cpu_s=pl.coalesce(whole, pl.when(stated).then(parts)))
        yield frame


def _record(element: elements.Element) -> RawRecord:
    fields: dict[str, str] = {}
    hosts: dict[str, None] = {}
    for field in element.iterdescendants("*"):
        name, text = elements.local_name(str(field.tag)), (elements.text_of(field) or "").strip()
        marks = {elements.local_name(key): value for key, value in field.items()}
        if name == "Host":
            hosts[text] = None
        elif name == "Memory":
            text = text + marks["storageUnit"] if marks.get("storageUnit", "").endswith("B") else ""
        elif name == "CpuDuration":
            name += marks.get("usageType", "all").lower()
        elif name in ("Resource", "ConsumableResource"):
            name = RESOURCES.get(marks.get("description", "").lower(), name)
        elif name == "RecordIdentity":
            text = marks.get("recordId", "")
        elif name in ("TimeInstant", "TimeDuration"):
            name += marks.get("type", "").lower()
        if text:
            fields.setdefault(name, text)
    get = fields.get
    status = get("Status", "").lower()
    code = get("ExitStatus") or (status if status.lstrip("-").isdigit() else None)
    by_code = code and ("completed" if code == "0" else "failed")
    return {
        "line": element.sourceline,
        "raw": elements.sources_of([element])[0],
        "skip": UNFINISHED if status in ONGOING else None,
        "cluster": get("MachineName"),
        "job_id": get("LocalJobId") or get("GlobalJobId") or get("RecordIdentity"),
        "name": get("JobName"),
        "user": get("LocalUserId") or get("GlobalUserName") or get("GlobalUsername"),
        "group": get("LocalGroup") or get("Group") or get("VOName"),
        "account": get("ProjectName"),
        "queue": get("Queue"),
        "state": STATES.get(status) or by_code or (status and "unknown"),
        "exit_code": code,
        "submitted": get("QueueTime") or get("SubmitTime") or get("TimeInstantctime"),
        "started": get("StartTime"),
        "ended": get("EndTime"),
        "wall_s": get("WallDuration"),
        "cpu_s": get("CpuDurationall"),
        "user_s": get("CpuDurationuser"),
        "system_s": get("CpuDurationsystem"),
        "requested_wall_s": get("TimeDurationrequested"),
        "nodes": get("NodeCount"),
        "cpus": get("Processors") or get("OtherCpus"),
        "gpus": get("GPUs"),
        "ram_bytes": size_bytes(get("Memory")),
        "hosts": host_list(hosts),
        "extra": extra(record_id=get("RecordIdentity"), vo=get("VOName")),
    }


FORMAT = job_format("ogf-ur", recognise, frames, record_end=None)
