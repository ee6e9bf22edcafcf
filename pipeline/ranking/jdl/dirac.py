"""DIRAC's parametric jobs: `Parameters`, and named sequences such as `Parameters.InputData`."""

import math
import re
from collections.abc import Iterator
from itertools import accumulate, repeat

from pipeline.classad import tree
from pipeline.classad.evaluate import evaluate
from pipeline.classad.tree import Expression, RecordOf
from pipeline.classad.unparse import unparse
from pipeline.classad.values import Record
from pipeline.ranking.jdl.job import MATCHED_BY
from pipeline.ranking.jdl.parameters import PLACEHOLDER, items_of
from streams.errors import BadInput

PLACE = re.compile(r"%(?:s|n|\(\w+\)s)")


def is_parametric(ad: RecordOf) -> bool:
    """gLite has `Parameters` too, but another placeholder."""
    if any(name.startswith("parameters.") for name in ad.attributes):
        return True
    if "parameters" not in ad.attributes or PLACEHOLDER in (text := unparse(ad)):
        return False
    return "parameterfactor" in ad.attributes or bool(PLACE.search(text))


def jobs_differ(ad: RecordOf) -> bool:
    """Whether a parameter reaches anything that decides where a job goes."""
    waiting, seen = list(MATCHED_BY), set(MATCHED_BY)
    while waiting:
        if node := ad.attributes.get(waiting.pop()):
            if PLACE.search(text := unparse(node)):
                return True
            waiting += (new := set(re.findall(r"\w+", text.lower())) - seen)
            seen |= new
    return False


def fillings(ad: RecordOf) -> Iterator[dict[str, str]]:
    """For each job, what replaces each placeholder, which is given in lower case."""
    lists = {
        name: items
        for name, node in ad.attributes.items()
        if name.partition(".")[0] == "parameters" and (items := _items(ad, name, node))
    }
    count = len(next(iter(lists.values()))) if lists else 0
    if "parameters" in ad.attributes and "parameters" not in lists:
        count = int(_number(ad, "parameters", 0))
    if count < 1:
        raise BadInput("Parameters must be a list or a count above 0", ad.lines.get("parameters"))
    for name, items in lists.items():
        if len(items) != count:
            raise BadInput(f"{name} has {len(items)} items for {count} jobs", ad.lines.get(name))
    own = re.compile(r"parameter(?:s|start|step|factor)(\.\w+)?")
    suffixes = {found[1] or "" for found in map(own.fullmatch, ad.attributes) if found}
    series = {
        f"%({suffix[1:]})s" if suffix else "%s": iter(
            lists.get(f"parameters{suffix}") or _series(ad, suffix)
        )
        for suffix in sorted(suffixes)
    }
    for at in range(count):
        number = str(at).zfill(len(str(count - 1)))
        yield {"%n": number} | {place: next(values) for place, values in series.items()}


def filled(filling: dict[str, str], text: str) -> str:
    return PLACE.sub(lambda place: filling.get(place[0].lower(), place[0]), text)


def _items(ad: RecordOf, name: str, node: Expression) -> list[str] | None:
    if not (items := items_of(node)) and name != "parameters":
        raise BadInput(f"{name} must be a list such as {{1, 2}}", ad.lines.get(name))
    return items


def _number(ad: RecordOf, name: str, default: int) -> float:
    value = evaluate(ad.attributes.get(name, tree.Literal(default)), Record({}))
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,18}(\.\d{1,18})?", value):
        value = float(value) if "." in value else int(value)
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise BadInput(f"{name} must be a number", ad.lines.get(name))
    return value


def _series(ad: RecordOf, suffix: str) -> Iterator[str]:
    """Each is the one before, times the factor, plus the step."""
    start, step, factor = (
        _number(ad, f"parameter{name}{suffix}", default)
        for name, default in (("start", 1), ("step", 0), ("factor", 1))
    )

    def following(last: float, _: None) -> float:
        return (float(last) if abs(last) >= 2**63 else last) * factor + step

    return map(str, accumulate(repeat(None), following, initial=start))
