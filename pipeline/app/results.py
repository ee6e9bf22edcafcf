"""What the commands about the pipeline itself return."""

from typing import Any, Literal

from pipeline.site.results import Result


class Loaded(Result):
    """What a file held for one cluster. The last two stand in the file's first row only."""

    file: str
    format: str | None
    cluster: str | None
    timezone: str | None
    first_ms: int | None
    last_ms: int | None
    records: int
    passed_over: int
    rejected: int


class PartStatus(Result):
    kind: Literal["consumer", "source", "dead_letters", "names"]
    name: str
    state: str
    lag: int | None
    count: int | None
    age_s: int | None
    detail: str | None


class Setting(Result):
    setting: str
    value: str


class SettingChange(Result):
    setting: str
    old: Any
    new: Any


class Replayed(Result):
    """One consumer's replay. A verification adds the result, and the first difference."""

    consumer: str
    batches: int
    events: int
    result: Literal["same", "behind", "code changed", "damaged"] | None = None
    where: str | None = None
    cause: str | None = None
    recorded: Any = None
    replayed: Any = None


class WhatIfDifference(Result):
    kind: str
    subject: str
    at_ms: int | None
    recorded: str | float | None
    what_if: str | float | None


class Imported(Result):
    topic: str
    events: int
