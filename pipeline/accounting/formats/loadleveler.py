"""LoadLeveler's history, converted to XML whose tags are the key names of `llapi.h`."""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import polars as pl

from pipeline.accounting.formats.shared import elements, values
from pipeline.accounting.formats.shared.lines import BLOCK_CHARS, BLOCK_LINES
from pipeline.accounting.formats.shared.normaliser import UNFINISHED, job_format, note
from pipeline.ingest.uploads import Upload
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
MAX_TAGS = 1000
MAX_INHERITED_CHARS = 2**16

_BG_SIZE = "LL_StepBgSizeAllocated"
_TASKS_ASKED = ("LL_StepTotalTasksRequested", "LL_StepTasksPerNodeRequested")
_OTHER_SPELLINGS = {
    "LLStepBgJobId": "LL_StepBgJobId",
    "LLStepBgSizeRequested": "LL_StepBgSizeRequested",
    "LLStepBgSizAllocated": _BG_SIZE,
    "LLStepBgSizeAllocated": _BG_SIZE,
    "LL_StepBgSizAllocated": _BG_SIZE,
}

_ESCAPES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&#13;": "\r"}


def recognise(head: str) -> bool:
    return elements.is_xml(head) and bool(re.search(r"<(\w+:)?(JobStep\b|LL_Step)", head))


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    start = upload.stream.peek(1024)[:1024]  # type: ignore[attr-defined]
    if b"\0" in start and b"<" not in start[:4]:
        raise BadInput("this is LoadLeveler's binary history file, which needs converting to XML")
    steps: list[pl.Series] = []
    lines: list[int | None] = []
    size = 0
    with upload.until_refused():
        for batch in elements.element_batches(upload, "JobStep"):
            sources = _sources(batch)
            steps.append(pl.Series("raw", sources, pl.String))
            lines += [step.sourceline for step in batch]
            size += sum(map(len, sources))
            if size > BLOCK_CHARS or len(lines) > BLOCK_LINES:
                full, steps, lines, size = (steps, lines), [], [], 0
                yield _frame(upload, *full)
    if lines:
        yield _frame(upload, steps, lines)


def _sources(steps: list[elements.Element]) -> list[str]:
    """Each step as lxml spells it, after the fields that it inherits."""
    around: dict[elements.Element, str] = {}
    sources = []
    for _, run in groupby(steps, elements.Element.getparent):
        siblings = list(run)
        own = elements.sources_of(siblings)
        inherited = _inherited(siblings[0], around)
        sources += [inherited + source for source in own]
    return sources


def _inherited(element: elements.Element, known: dict[elements.Element, str]) -> str:
    if (parent := element.getparent()) is None:
        return ""
    if parent not in known:
        others = (child for child in parent.iterchildren("*") if child.tag != element.tag)
        beside = (child for child in others if not (len(child) and _has_steps(child)))
        fields = (field for child in beside for field in child.iter("*"))
        own = (f for f in fields if "LL_Job" in str(f.tag) and elements.text_of(f) is not None)
        known[parent] = _inherited(parent, known) + "".join(elements.sources_of(own))
        if len(known[parent]) > MAX_INHERITED_CHARS:
            raise BadInput("a job's own fields are too long; reading stops", parent.sourceline)
    return known[parent]


def _has_steps(element: elements.Element) -> bool:
    return next(element.iter("{*}JobStep"), None) is not None


def _frame(upload: Upload, steps: list[pl.Series], lines: list[int | None]) -> pl.DataFrame:
    frame = pl.DataFrame([pl.Series("line", lines, pl.Int64), pl.concat(steps, rechunk=True)])
    fields = _fields(frame["raw"])
    if others := [tag for tag in fields.columns if tag not in COLUMNS]:
        facts = fields.select(others)
        extra = facts.to_struct("extra").struct.json_encode()
        if any(column.has_nulls() for column in facts):
            extra = extra.str.replace_all(r',"[^"\\]+":null', "")
            extra = extra.str.replace(r'^\{"[^"]+":null,?', "{")
        frame = frame.with_columns(extra.set(extra == "{}", None))
    known = COLUMNS | {_BG_SIZE: _BG_SIZE, "LL_StepComment": "comment"}
    if not fields.schema.keys().isdisjoint(_TASKS_ASKED):
        known |= {tag: tag for tag in _TASKS_ASKED}
    blank = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    columns = (fields.get_column(tag, default=blank).alias(name) for tag, name in known.items())
    return _derived(upload, frame.with_columns(columns))


def _fields(sources: pl.Series) -> pl.DataFrame:
    """A column for each `LL_` tag, at any depth. Of a repeated field the last counts.

    Visiting each element from Python costs more than parsing it. In lxml's own spelling, `<` and
    `>` stand only around tags, so whole columns can be split at them.
    """
    pieces = sources.str.split("<")
    tokens = pieces.explode()  # `Tag>text` and then `/Tag>`
    closing = tokens.str.starts_with("/").arg_true()
    tags = tokens.gather(closing)
    if not tags.str.ends_with(">").all():
        tags = tags.str.replace("(?s)>.*", ">")  # text between fields belongs to none
    if len(spelt := tags.unique().sort()) > MAX_TAGS:
        raise BadInput(f"the steps have more than {MAX_TAGS:,} different fields")
    rows = np.repeat(np.arange(len(sources)), pieces.list.len().to_numpy())[closing.to_numpy()]
    places = np.zeros((len(spelt), len(sources)), np.uint32)  # the very first token is empty
    places[tags.cast(pl.Enum(spelt)).to_physical().to_numpy(), rows] = closing.to_numpy() - 1
    has_escapes = sources.str.contains("&", literal=True).any()
    columns: dict[str, pl.Series] = {}
    for token, openings in zip(spelt, places, strict=True):
        tag = token[1:-1]
        name = _OTHER_SPELLINGS.get(name := tag.rpartition(":")[2], name)
        if name.startswith("LL_"):
            texts = _after_tag(tokens.gather(openings), tag)
            texts = texts.str.replace_many(_ESCAPES) if has_escapes else texts
            columns[name] = texts.fill_null(columns[name]) if name in columns else texts
    return pl.DataFrame(columns)


def _after_tag(tokens: pl.Series, tag: str) -> pl.Series:
    if tokens.str.starts_with(f"{tag}>").all():
        return tokens.str.strip_prefix(f"{tag}>")
    texts = tokens.str.splitn(">", 2).struct[1]  # some have attributes, or are missing
    return texts.set(texts.str.strip_chars() == "", None)


def _derived(upload: Upload, frame: pl.DataFrame) -> pl.DataFrame:
    code = values.integers(frame["exit_code"])
    kwh = values.stated(frame["kwh"])
    energy = values.numbers(kwh) * JOULES_PER_KWH
    if len(unread := frame["line"].filter(energy.is_null() & kwh.is_not_null())):
        note(upload, "an unreadable energy_j was left empty", len(unread), unread[0])

    def given(name: str) -> pl.Expr:
        """LoadLeveler writes 0 or -1 for what is unset."""
        text = pl.col(name).str.strip_chars()
        return pl.when(~text.is_in(["", "0", "-1"])).then(text)

    if _TASKS_ASKED[0] in frame:
        tasks, each, nodes = (
            given(n).cast(pl.Int32, strict=False) for n in (*_TASKS_ASKED, "nodes")
        )
        asked = pl.coalesce(tasks, each.cast(pl.Int64) * nodes).cast(pl.String)
        frame = frame.with_columns(cpus=pl.coalesce(given("cpus"), asked, "cpus"))
    unfinished = pl.col("ended").str.strip_chars() == "0"
    return frame.with_columns(
        given("requested_wall_s"),
        nodes=pl.coalesce(given("nodes"), given(_BG_SIZE)),
        state=pl.when(code == 0).then(pl.lit("completed")).when(code != 0).then(pl.lit("failed")),
        energy_j=pl.when(energy > 0).then(energy),
        skip=pl.when(unfinished).then(pl.lit(UNFINISHED)),
    )


FORMAT = job_format("loadleveler", recognise, frames, record_end=None)
