"""The output of `condor_history -xml`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from pipeline.accounting.formats.shared import elements
from pipeline.accounting.formats.shared.htcondor_jobs import ATTRIBUTES, job_record
from pipeline.accounting.formats.shared.lines import record_frames
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.classad.values import Formula, from_plain
from pipeline.ingest.uploads import RawRecord, Upload

_TYPES = {"i": int, "r": float, "s": str, "e": Formula}


def recognise(head: str) -> bool:
    return elements.is_xml(head) and "<classads>" in head and '<a n="ClusterId">' in head


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    batches = elements.element_batches(upload, "c", under="classads")
    return record_frames(_record(element) for batch in batches for element in batch)


def _record(element: elements.Element) -> RawRecord:
    whole = {each.get("n", "").lower(): _value(each[0]) for each in element if len(each)}
    ad = {name: value for name, value in whole.items() if name in ATTRIBUTES}
    return job_record(ad, lambda: whole) | {"line": element.sourceline, "raw": repr(ad)}


def _value(element: elements.Element) -> Any:
    if element.tag == "b":
        return element.get("v") == "t"
    with suppress(KeyError, ValueError):
        return from_plain(_TYPES[str(element.tag)](element.text or ""))
    return None


FORMAT = job_format("htcondor-xml", recognise, frames, record_end=None)
