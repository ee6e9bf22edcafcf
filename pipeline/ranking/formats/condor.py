"""HTCondor's `condor_status -long` or `-json`: the pool is one CE, and each machine a host."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from pipeline.classad.reader import ParsedAd
from pipeline.classad.values import Formula
from pipeline.ingest.ads import AdInFull, ads_in, json_ad
from pipeline.ingest.json_items import ANY_OBJECTS, json_items
from pipeline.ingest.uploads import Upload, text_pieces
from pipeline.ranking.events import HostListing, HostReport
from pipeline.ranking.formats.reports import rejecting, start_of
from pipeline.site.slurm import MIB
from streams.errors import BadInput

_NEEDED = ("Machine", "State", "Cpus", "Memory")
_TOTALS = ("TotalCpus", "TotalMemory")
_DESCRIPTION = {
    "Arch": "GlueHostArchitecturePlatformType",
    "OpSys": None,
    "OpSysAndVer": None,
    "OpSysName": "GlueHostOperatingSystemName",
    "OpSysMajorVer": "GlueHostOperatingSystemRelease",
}
ATTRIBUTES = (
    *_NEEDED,
    *_TOTALS,
    *_DESCRIPTION,
    *("MyType", "Name", "Disk", "GPUs", "TotalDisk", "TotalGPUs", "LastHeardFrom"),
)
_WANTED = {name.lower() for name in ATTRIBUTES}
_COUNTS = ("cpus", "memory", "disk", "gpus")
_TAKEN = ("claimed", "matched", "preempting")


def recognise(head: str) -> bool:
    if "machine" not in head.lower() and '"slot"' not in head.lower():
        return False
    if _is_json(head):
        return bool(re.search(r'"MyType"\s*:\s*"(Machine|Slot)"', head))

    def has(pattern: str) -> bool:
        return bool(re.search(rf"(?im)(^|[\[;])[ \t]*{pattern}", head))

    slot = has(r'Machine\s*=\s*"') and has(r'State\s*=\s*"') and has(r"Cpus\s*=")
    return has(r'MyType\s*=\s*"(Machine|Slot)"') or (slot and not has(r"JobStatus\s*="))


def reports(upload: Upload) -> Iterator[HostListing]:
    machines: defaultdict[str, dict[Any, dict[str, Any]]] = defaultdict(dict)
    lines: dict[str, int] = {}
    for ad, in_full in _ads(upload):
        if isinstance(ad, BadInput):
            upload.reject(ad.line, str(ad))
        elif ad.attributes.get("mytype", "Machine") not in ("Machine", "Slot"):
            upload.passed_over["ads that are not of a slot"] += 1
        else:
            with rejecting(upload, ad.line):
                slot = _slot(ad, in_full)
                machines[slot["machine"]][slot.get("name", ad.line)] = slot
                lines.setdefault(slot["machine"], ad.line)
    hosts, heard_s = [], 0.0
    for name, slots in machines.items():
        with rejecting(upload, lines[name]):
            hosts.append(_host(name, list(slots.values())))
            heard_s = max(heard_s, *(_number(slot, "lastheardfrom") for slot in slots.values()))
    if not hosts:
        raise BadInput("it lists no machines")
    at_ms = round(min(heard_s * 1000, upload.now_ms)) or None
    listing = HostListing(cluster=upload.cluster_for(), at_ms=at_ms, hosts=[])
    yield listing.model_copy(update={"hosts": hosts})


def _is_json(head: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', head))


def _ads(upload: Upload) -> Iterator[tuple[ParsedAd | BadInput, AdInFull]]:
    if not _is_json(start_of(upload)):
        yield from ads_in(upload, _WANTED)
        return
    try:
        for line, item, _ in json_items(text_pieces(upload), ANY_OBJECTS):
            if isinstance(item, dict):
                yield ParsedAd(line, json_ad(item, _WANTED)), partial(json_ad, item)
            else:
                yield BadInput("it is not a JSON object", line), dict
    except BadInput as error:
        yield error, dict


def _slot(ad: ParsedAd, in_full: AdInFull) -> dict[str, Any]:
    slot: dict[str, Any] = dict(ad.attributes)
    whole = in_full() if Formula in map(type, slot.values()) else slot
    for name, value in ad.attributes.items():
        if isinstance(value, Formula):
            from pipeline.classad.evaluate import value_of

            slot[name] = value = value_of(name, whole)
        if name.removeprefix("total") in _COUNTS and not isinstance(value, int | float):
            slot[name] = float(value) if isinstance(value, str) and value.isdecimal() else None
            if name in ("cpus", "memory") and slot[name] is None:
                raise ValueError(f"the slot's {name.capitalize()} does not come to a number")
    slot = {name: value for name, value in slot.items() if isinstance(value, str | int | float)}
    if not ad.closed and any(name.lower() not in slot for name in (*_NEEDED, *_TOTALS)):
        raise ValueError(
            "the file ends in the middle of this ad; if it is whole, add an empty line"
        )
    if missing := [name for name in _NEEDED if name.lower() not in slot]:
        raise ValueError(f"the slot has no {' and no '.join(missing)}")
    return slot


def _number(slot: dict[str, Any], name: str) -> float:
    value = slot.get(name)
    return value if isinstance(value, int | float) and value > 0 else 0


def _host(name: str, slots: list[dict[str, Any]]) -> HostReport:
    """A partitionable slot lists what is left of it, so the slots of a machine add up."""

    def total(what: str) -> float:
        return _number(slots[0], f"total{what}") or sum(_number(slot, what) for slot in slots)

    def used(what: str) -> float:
        return sum(_number(slot, what) for slot in slots if state(slot) not in open_states)

    def state(slot: dict[str, Any]) -> str:
        return str(slot["state"]).lower()

    open_states = ("unclaimed", "backfill")
    states = sorted({state(slot) for slot in slots})
    closed = "drained" in states or not set(states) & {*open_states, *_TAKEN}
    attributes = {
        spelling: slots[0][own.lower()]
        for own, glue in _DESCRIPTION.items()
        for spelling in filter(None, (own, glue))
        if own.lower() in slots[0]
    }
    return HostReport(
        name=name,
        cpus=total("cpus"),
        ram_bytes=round(total("memory") * MIB),
        disk_bytes=round(total("disk") * 1024),
        gpus=round(total("gpus")),
        used_cpus=used("cpus"),
        used_ram_bytes=round(used("memory") * MIB),
        used_gpus=round(used("gpus")),
        closed="+".join(states) if closed else None,
        attributes=attributes,
    )
