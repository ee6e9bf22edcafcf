"""The tasks to pack, from JSON or from a `.vbp` file."""

import re
from operator import gt
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from pipeline.allocation.ledger.host_arrays import IntArray
from pipeline.site.events import InstanceGpus
from pipeline.site.fields import Cores, Size
from pipeline.site.resources import Resource, millicores
from streams.errors import BadInput, explain

MAX_FILE_BYTES = 32 * 2**20
MAX_TASKS = 100_000
MAX_DIMENSIONS = 100
MAX_CAPACITY = 2**48
"""Loads then stay exact in a float64."""
HOST_KEYS = ("host", "capacity", "bin", "container")
TASK_KEYS = ("tasks", "items")


class Problem(NamedTuple):
    sizes: IntArray
    capacity: IntArray


def _either(*names: str) -> Any:
    return Field(validation_alias=AliasChoices(*names))


class TaskSize(BaseModel):
    # A misspelt amount that was passed over would overload the hosts.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    id: Annotated[str | int | None, _either("id", "name")] = None
    cpu: Annotated[Cores, _either("cpu", "cpus")] = 0
    ram: Annotated[Size, _either("ram", "ram_bytes")] = 0
    disk: Annotated[Size, _either("disk", "disk_bytes")] = 0
    gpus: Annotated[InstanceGpus, _either("gpus", "gpu")] = 0
    count: int = Field(1, ge=0)

    def resource(self) -> Resource:
        return Resource(self.ram, self.disk, millicores(self.cpu), self.gpus)


class Tasks(BaseModel):
    host: Annotated[TaskSize, _either(*HOST_KEYS)]
    tasks: Annotated[list[TaskSize], _either(*TASK_KEYS)]


Vector = Annotated[
    list[Annotated[int, Field(ge=0, le=MAX_CAPACITY)]],
    Field(min_length=1, max_length=MAX_DIMENSIONS),
]


class Vectors(BaseModel):
    """Sizes without names or units, as in a `.vbp` file."""

    host: Annotated[Vector, _either(*HOST_KEYS)]
    tasks: Annotated[list[Vector], _either(*TASK_KEYS)]


class _HostOnly(BaseModel):
    host: Annotated[Any, _either(*HOST_KEYS)]


def read_problem(data: bytes) -> Problem:
    text = data.decode("utf-8-sig", "replace")
    if "\0" in text:
        raise BadInput("this is not UTF-8 text; save it as plain UTF-8")
    return _from_json(text) if text.lstrip().startswith(("{", "[")) else _from_vbp(text)


def _from_json(text: str) -> Problem:
    try:
        if isinstance(_HostOnly.model_validate_json(text).host, list):
            return _from_vectors(Vectors.model_validate_json(text))
        given = Tasks.model_validate_json(text)
    except ValidationError as error:
        example = '{"host": {"cpu": 64, "ram": "256GiB"}, "tasks": [{"cpu": 4, "ram": "8GiB"}]}'
        raise BadInput(f"{explain(error)}. Write it like {example}") from None
    host, needs = given.host.resource(), [task.resource() for task in given.tasks]
    for number, need in enumerate(needs):
        if any(map(gt, need.amounts(), host.amounts())):
            raise BadInput(f"tasks.{number} needs {need}, and a host has only {host}")
    rows = zip(needs, given.tasks, strict=True)
    return _problem([[*need.amounts(), task.count] for need, task in rows], [*host.amounts()])


def _from_vectors(given: Vectors) -> Problem:
    for number, task in enumerate(given.tasks):
        if len(task) != len(given.host) or any(map(gt, task, given.host)):
            raise BadInput(f"tasks.{number} is {task}, which does not fit a host of {given.host}")
    return _problem([[*task, 1] for task in given.tasks], given.host)


def _from_vbp(text: str) -> Problem:
    """The number of dimensions, the capacities, the number of item lines, then those lines."""
    lines = (
        (number, words)
        for number, line in enumerate(text.splitlines(), 1)
        if (words := re.findall(r"[^\s,;]+", line.partition("#")[0]))
    )

    def numbers(what: str, count: int) -> tuple[int, list[int]]:
        number, words = next(lines, (None, []))
        if number is None:
            raise BadInput(f"the file ends before {what}")
        if len(words) != count or not all(re.fullmatch(r"[-+]?\d{1,14}", word) for word in words):
            expected = "one whole number" if count == 1 else f"{count} whole numbers"
            raise BadInput(f"expected {what} ({expected}), not {' '.join(words)[:60]!r}", number)
        return number, list(map(int, words))

    line, [dimensions] = numbers("the number of dimensions of a .vbp file", 1)
    if not 1 <= dimensions <= MAX_DIMENSIONS:
        raise BadInput(f"there must be from 1 to {MAX_DIMENSIONS} dimensions", line)
    line, capacity = numbers("the capacities", dimensions)
    if min(capacity) < 0:
        raise BadInput("a capacity is negative", line)
    rows = []
    for _ in range(numbers("the number of item lines", 1)[1][0]):
        line, row = numbers("an item's sizes and how many there are of it", dimensions + 1)
        if row[-1] < 0 or any(abs(size) > room for size, room in zip(row, capacity, strict=False)):
            raise BadInput("the item is larger than a bin, or its count is negative", line)
        rows.append(row)
    if extra := next(lines, None):
        raise BadInput(f"there are more item lines than the {len(rows)} announced", extra[0])
    return _problem(rows, capacity)


def _problem(rows: list[list[int]], capacity: list[int]) -> Problem:
    """Each row holds an item's sizes, and then how many there are of it."""
    if sum(row[-1] for row in rows) > MAX_TASKS:
        raise BadInput(f"there are more than {MAX_TASKS:,} tasks")
    if max(capacity) > MAX_CAPACITY:
        raise BadInput("a host's RAM or disk is over 256 TiB")
    table = np.array(rows, np.int64).reshape(len(rows), len(capacity) + 1)
    sizes = np.repeat(table[:, :-1], table[:, -1], axis=0)
    used = np.flatnonzero(sizes.any(axis=0)).tolist() or [0]
    return Problem(sizes[:, used], np.maximum(capacity, 1)[used])
