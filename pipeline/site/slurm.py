"""Slurm's notation: TRES, GRES, sizes, durations, array ranges, job ids, comments and JSON values.

A reader returns None for what Slurm leaves unset or unlimited, and for what it cannot read.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

COMMENT_PREFIX = "gridtide:"
"""A job whose comment holds this and an id belongs to the allocation with that id."""

MIB = 2**20
NO_VAL = 0xFFFFFFFE
PER_CPU_FLAG = 2**31

_AMOUNT = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)([KMGTP]?)", re.IGNORECASE)
_DURATION = re.compile(r"(?:(\d{1,6})-)?(\d{1,9})(?::(\d\d?))?(?::(\d\d?))?(\.\d{1,9})?")
_GPU_GRES = re.compile(r"(?:gres[:/])?gpu(?::(?!\d+$)([^:=]+))?(?::no_consume)?(?:[:=](\d{1,9}))?")
_TASKS = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d{0,9}))?)?")
_UNSET = (NO_VAL, NO_VAL + 1, 2**64 - 2, 2**64 - 1)


def amount(text: str, unit: int = 1) -> int | None:
    """A number with an optional binary suffix, such as `62.50G`. Without one it is in `unit`s."""
    if not (match := _AMOUNT.fullmatch(text.strip())):
        return None
    scale = 1024 ** ("KMGTP".index(match[2].upper()) + 1) if match[2] else unit
    return round(float(match[1]) * scale)


def parse_tres(text: str) -> dict[str, int]:
    """The counts in `cpu=8,mem=16G,gres/gpu=1`, with `mem` in bytes."""
    pairs = (item.strip().partition("=") for item in text.split(","))
    counts = {name: amount(value, MIB if name == "mem" else 1) for name, _, value in pairs}
    return {name: count for name, count in counts.items() if count is not None}


def json_tres(items: Any) -> dict[str, int]:
    """As `parse_tres`, from the list of objects that `--json` prints."""
    counts = {}
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict) and (count := json_number(item.get("count"))) is not None:
            name = "/".join(str(part) for part in (item.get("type"), item.get("name")) if part)
            counts[name] = int(count) * (MIB if name == "mem" else 1)
    return counts


def tres_gpus(tres: Mapping[str, int]) -> int:
    """Slurm may list the total, the count of each model, or both."""
    typed = (count for name, count in tres.items() if name.startswith("gres/gpu:"))
    return tres.get("gres/gpu", sum(typed))


def gres_gpus(text: str) -> int:
    """The GPUs in `gpu:a100:4(S:0-1),gpu:v100:2`, `gres:gpu:2`, `gres/gpu=2` or `gpu`."""
    items = re.sub(r"\([^()]*\)", "", text).split(",")
    matches = (_GPU_GRES.fullmatch(item.strip()) for item in items)
    return sum(int(match[2] or 1) for match in matches if match)


def memory_bytes(text: str, cpus: int | None = 1, nodes: int | None = 1) -> int | None:
    """A memory request. Until 21.08 it ended in `c`, for each CPU, or `n`, for each node."""
    size = amount(text.rstrip("cn"), MIB)
    times = {"c": cpus, "n": nodes}.get(text[-1:], 1)
    if size and size // MIB >= PER_CPU_FLAG:  # some versions print this flag as part of the size
        size, times = size - PER_CPU_FLAG * MIB, cpus
    return size * times if size and times else None


def duration_s(text: str) -> float | None:
    """Seconds, from `D-HH:MM:SS`, `D-HH:MM`, `D-HH`, `HH:MM:SS`, `MM:SS.mmm` or minutes."""
    if not (match := _DURATION.fullmatch(text.strip())):
        return None
    days, *clock, fraction = match.groups()
    parts = [int(part) for part in clock if part]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    whole = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return int(days or 0) * 86_400 + whole + float(fraction or 0)


def format_duration(seconds: float) -> str:
    """As `--time` takes it, rounded up to a second."""
    minutes, second = divmod(math.ceil(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"{f'{days}-' if days else ''}{hour:02}:{minute:02}:{second:02}"


def array_tasks(text: str) -> list[range] | None:
    """The task numbers in `3-6,9,11-21:2%4`, or in a mask like `0x1E`."""
    text = text.partition("%")[0]
    if re.fullmatch(r"0x[0-9a-fA-F]+", text):
        runs = re.finditer("1+", f"{int(text, 16):b}"[::-1])
        return [range(*run.span()) for run in runs]
    spans = []
    for part in text.split(","):
        if not (match := _TASKS.fullmatch(part)):
            return None
        first, last, step = match.groups()
        spans.append(range(int(first), int(last or first) + 1, int(step or 1)))
    return spans if all(spans) else None


def job_id(
    own: float | None,
    array: float | None,
    task: str | float | None,
    het: tuple[float | None, float | None],
) -> str | None:
    """The id that users see: `7`, `7_3` for an array's task, `7+1` for a heterogeneous part."""
    if array and task is not None:
        return f"{array:.0f}_[{task}]" if isinstance(task, str) else f"{array:.0f}_{task:.0f}"
    if het[0] and het[1] is not None:
        return f"{het[0]:.0f}+{het[1]:.0f}"
    return None if own is None else f"{own:.0f}"


def allocation_in(comment: str | None) -> str | None:
    """All that follows a comment's opening `gridtide:`, or the word after a later one."""
    comment = (comment or "").strip()
    if comment.startswith(COMMENT_PREFIX):
        return comment.removeprefix(COMMENT_PREFIX) or None
    match = re.search(rf"[\s,;]{COMMENT_PREFIX}([^\s,;]+)", comment)
    return match[1] if match else None


def json_number(value: Any) -> float | None:
    """A plain number, or since 23.02 one wrapped as `{set, infinite, number}`."""
    if isinstance(value, dict):
        is_set = value.get("set", True) and not value.get("infinite")
        value = value.get("number") if is_set else None
    known = type(value) in (int, float) and 0 <= value < 2**64 and value not in _UNSET
    return value if known else None


def json_words(value: Any) -> list[str]:
    """A state and its flags in upper case: one word, or since 23.11 a list."""
    words = value if isinstance(value, list) else [value]
    return [word.upper() for word in words if isinstance(word, str) and word]


def json_at(value: Any, *path: str) -> Any:
    """What nested objects hold under these keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
