"""HTCondor's history file, and the output of `condor_history -long`."""

import re
from collections.abc import Iterator

import polars as pl

from pipeline.accounting.formats.shared.htcondor_jobs import ATTRIBUTES, job_record
from pipeline.accounting.formats.shared.lines import CutCheck, record_frames
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.ingest.ads import ads_in
from pipeline.ingest.uploads import CUT_SHORT, RawRecord, Upload
from streams.errors import BadInput


def recognise(head: str) -> bool:
    def has(name: str) -> bool:
        return bool(re.search(rf"(?im)(^|[\[;])[ \t]*{name} *= *\d", head))

    return has("JobStatus") and (has("CompletionDate") or has("EnteredCurrentStatus"))


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    return record_frames(_records(upload))


def _records(upload: Upload) -> Iterator[RawRecord]:
    check = CutCheck(upload)
    for ad, in_full in ads_in(upload, ATTRIBUTES):
        if isinstance(ad, BadInput):
            yield {"line": ad.line, "raw": "", "fault": str(ad)}
            continue
        if check.is_cut(ad.attributes, closed=ad.closed):
            record: RawRecord = {"fault": CUT_SHORT}
        else:
            record = job_record(ad.attributes, in_full)
        yield record | {"line": ad.line, "raw": repr(ad.attributes)}


FORMAT = job_format("htcondor", recognise, frames, record_end=rb"\n(?:\*\*\*[^\n]*|\r?)\n")
