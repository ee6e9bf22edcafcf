"""HTCondor's history file, and the output of `condor_history -long`."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial

import polars as pl

from pipeline.accounting.formats.shared.asides import is_prompt
from pipeline.accounting.formats.shared.htcondor_jobs import ATTRIBUTES, Ad, job_record
from pipeline.accounting.formats.shared.lines import CutCheck, record_frames
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.classad.reader import ParsedAd, read_ads
from pipeline.ingest.uploads import CUT_SHORT, RawRecord, Upload
from streams.errors import BadInput

KEPT_LINES = 5000
"""Of the latest ad, which is read again in full if its request needs evaluating."""


def recognise(head: str) -> bool:
    def has(name: str) -> bool:
        return bool(re.search(rf"(?im)(^|[\[;])[ \t]*{name} *= *\d", head))

    return has("JobStatus") and (has("CompletionDate") or has("EnteredCurrentStatus"))


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    return record_frames(_records(upload))


def _records(upload: Upload) -> Iterator[RawRecord]:
    latest: deque[tuple[int, str]] = deque(maxlen=KEPT_LINES)

    def lines() -> Iterator[tuple[int, str]]:
        for number, line in upload.lines():
            latest.append((number, "\n" if is_prompt(line) else line))
            yield latest[-1]

    check = CutCheck(upload)
    for ad in read_ads(lines(), ATTRIBUTES):
        if isinstance(ad, BadInput):
            yield {"line": ad.line, "raw": "", "fault": str(ad)}
            continue
        if check.is_cut(ad.attributes, closed=ad.closed):
            record: RawRecord = {"fault": CUT_SHORT}
        else:
            record = job_record(ad.attributes, partial(_in_full, ad, latest))
        yield record | {"line": ad.line, "raw": repr(ad.attributes)}


def _in_full(ad: ParsedAd, latest: Iterable[tuple[int, str]]) -> Ad:
    again = read_ads(line for line in latest if line[0] >= ad.line)
    found = (one.attributes for one in again if isinstance(one, ParsedAd))
    return next((one for one in found if ad.attributes.items() <= one.items()), ad.attributes)


FORMAT = job_format("htcondor", recognise, frames, record_end=rb"\n(?:\*\*\*[^\n]*|\r?)\n")
