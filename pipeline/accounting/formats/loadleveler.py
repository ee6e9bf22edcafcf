"""LoadLeveler's history, converted to XML whose tags are the key names of `llapi.h`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import orjson
import polars as pl

from pipeline.accounting.formats.shared import values
from pipeline.accounting.formats.shared.elements import Element, local_name, record_batches, text_of
from pipeline.accounting.formats.shared.lines import FRAME_RECORDS
from pipeline.accounting.formats.shared.normaliser import UNFINISHED, job_format, note
from pipeline.site.uploads import Upload
from streams.errors import BadInput

COLUMNS = {
    "LL_StepID": "job_id",
    "LL_JobName": "name",
    "LL_JobSubmittingUser": "user",
    "LL_StepAccountNumber": "account",
    "LL_StepJobClass": "queue",
    "LL_JobSubmitTime": "submitted",
    "LL_StepStartTime": "started",
    "LL_StepCompletionDate": "ended",
    "LL_StepCompletionCode": "exit_code",
    "LL_StepNodeCount": "nodes",
    "LL_StepTaskInstanceCount": "cpus",
    "LL_StepPowerConsumption": "kwh",
    "LL_StepWallClockLimitHard": "requested_wall_s",
}
"""Every other `LL_` field goes to `extra`."""

JOULES_PER_KWH = 3.6e6
_BG_SIZE = "LL_StepBgSizeAllocated"
_OTHER_SPELLINGS = {
    "LLStepBgJobId": "LL_StepBgJobId",
    "LLStepBgSizeRequested": "LL_StepBgSizeRequested",
    "LLStepBgSizAllocated": _BG_SIZE,
    "LLStepBgSizeAllocated": _BG_SIZE,
    "LL_StepBgSizAllocated": _BG_SIZE,
}

Fields = dict[Any, str | None]


def recognise(head: str) -> bool:
    return head.lstrip().startswith("<") and bool(re.search(r"<(\w+:)?(JobStep\b|LL_Step)", head))


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    steps: list[Fields] = []
    lines: list[int | None] = []
    start = upload.stream.peek(1024)[:1024]  # type: ignore[attr-defined]
    if b"\0" in start and b"<" not in start[:4]:
        raise BadInput("this is LoadLeveler's binary history file, which needs converting to XML")
    try:
        for batch in record_batches(upload, "JobStep"):
            steps += _fields(batch)
            lines += [step.sourceline for step in batch]
            if len(steps) >= FRAME_RECORDS:
                yield _frame(upload, steps, lines)
                steps, lines = [], []
    except BadInput as error:
        upload.reject(error.line, str(error))
    if steps:
        yield _frame(upload, steps, lines)


def _fields(steps: list[Element]) -> Iterator[Fields]:
    """Each step's texts by tag, over those of the job around it."""
    if not steps:
        return
    has_entities = steps[0].getroottree().docinfo.internalDTD is not None
    around: dict[Element, Fields] = {}
    for step in steps:
        fields = _inherited(step, around).copy()
        for field in step.iterdescendants("*"):
            if text := text_of(field) if has_entities else field.text:
                fields[field.tag] = text
        yield fields


def _inherited(element: Element, known: dict[Element, Fields]) -> Fields:
    if (parent := element.getparent()) is None:
        return {}
    if parent not in known:
        fields = known[parent] = _inherited(parent, known).copy()
        for child in parent.iterchildren("*"):
            if child.tag != element.tag and not (len(child) and _has_steps(child)):
                found = (field for field in child.iter("*") if "LL_Job" in str(field.tag))
                fields.update((field.tag, text) for field in found if (text := text_of(field)))
    return known[parent]


def _has_steps(element: Element) -> bool:
    return next(element.iter("{*}JobStep"), None) is not None


@lru_cache(maxsize=4096)
def _key(tag: str) -> str:
    name = local_name(tag)
    return _OTHER_SPELLINGS.get(name, name)


def _frame(upload: Upload, steps: list[Fields], lines: list[int | None]) -> pl.DataFrame:
    tags = set().union(*steps)
    if any(tag != _key(tag) for tag in tags):
        steps = [{_key(tag): text for tag, text in step.items()} for step in steps]
        tags = set().union(*steps)
    frame = pl.from_dicts(steps, dict.fromkeys([*COLUMNS, _BG_SIZE], pl.String))
    frame = frame.with_columns(raw=pl.struct(pl.all()).struct.json_encode()).rename(COLUMNS)
    if others := {tag for tag in tags if tag.startswith("LL_") and tag not in COLUMNS}:
        frame = frame.with_columns(
            extra=pl.Series([_extra(s, others) for s in steps], dtype=pl.String)
        )
    if "LL_StepComment" in tags:
        frame = frame.with_columns(comment=pl.Series([s.get("LL_StepComment") for s in steps]))
    return _derived(upload, frame.with_columns(line=pl.Series(lines, dtype=pl.Int64)))


def _extra(step: Fields, others: set[str]) -> str | None:
    facts = {tag: text for tag, text in step.items() if tag in others}
    return orjson.dumps(facts).decode() if facts else None


def _derived(upload: Upload, frame: pl.DataFrame) -> pl.DataFrame:
    code = values.integers(values.stated(frame["exit_code"]))
    kwh = values.stated(frame["kwh"])
    energy = values.numbers(kwh) * JOULES_PER_KWH
    if len(unread := frame["line"].filter(energy.is_null() & kwh.is_not_null())):
        note(upload, "an unreadable energy_j was left empty", len(unread), unread[0])

    def given(name: str) -> pl.Expr:
        """LoadLeveler writes 0 or -1 for what is unset."""
        text = pl.col(name).str.strip_chars()
        return pl.when(~text.is_in(["", "0", "-1"])).then(text)

    unfinished = pl.col("ended").str.strip_chars() == "0"
    return frame.with_columns(
        given("requested_wall_s"),
        nodes=pl.coalesce(given("nodes"), given(_BG_SIZE)),
        state=pl.when(code == 0).then(pl.lit("completed")).when(code != 0).then(pl.lit("failed")),
        energy_j=pl.when(energy > 0).then(energy),
        skip=pl.when(unfinished).then(pl.lit(UNFINISHED)),
    )


FORMAT = job_format("loadleveler", recognise, frames)
