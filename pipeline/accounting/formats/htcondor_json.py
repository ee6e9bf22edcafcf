"""The output of `condor_history -json` and `-jsonl`."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from pipeline.accounting.formats.shared.asides import blank_asides, first_lines
from pipeline.accounting.formats.shared.htcondor_jobs import ATTRIBUTES, job_record
from pipeline.accounting.formats.shared.lines import line_blocks, parsed_block, record_frames
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.ingest.ads import json_ad
from pipeline.ingest.json_items import ANY_OBJECTS, in_lines, json_items, object_in
from pipeline.ingest.uploads import RawRecord, Upload, head_and_pieces


def recognise(head: str) -> bool:
    def has(name: str) -> bool:
        return bool(re.search(rf'(?i)"(?:{name})"\s*:\s*\d', head))

    is_json = "".join(first_lines(head)).lstrip().startswith(("[", "{"))
    return is_json and has("ClusterId") and has("CompletionDate|EnteredCurrentStatus")


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    head, pieces = head_and_pieces(upload)
    pieces = blank_asides(pieces)
    if in_lines("\n".join([*first_lines(head), ""])):
        blocks = line_blocks(upload, pieces)
        return (parsed_block(block, lambda line, _: _record(object_in(line))) for block in blocks)
    items = json_items(pieces, ANY_OBJECTS)
    return record_frames(_record(item) | {"line": line} for line, item, _ in items)


def _record(item: Any) -> RawRecord:
    """A dead letter gets only the attributes that are read, and so not the job's environment."""
    if not isinstance(item, dict):
        return {"fault": "it is not a JSON object", "raw": ""}
    ad = json_ad(item, ATTRIBUTES)
    return job_record(ad, lambda: json_ad(item)) | {"raw": repr(ad)}


FORMAT = job_format("htcondor-json", recognise, frames)
