"""Why each CE has its rank, or which clause kept it out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from itertools import islice

import numpy as np

from pipeline.classad import tree
from pipeline.classad.columns import to_values
from pipeline.classad.evaluate import Evaluation, Overlay
from pipeline.classad.functions.calls import FUNCTION_NAMES
from pipeline.classad.table import AdTable
from pipeline.classad.tree import Node
from pipeline.classad.unparse import unparse
from pipeline.classad.values import ERROR, Value, is_true
from pipeline.ranking.job import Job
from pipeline.ranking.matchmaker import match

_SCOPES = ("other", "target", "my", "self", "parent", "root", "toplevel")
_MAX_VALUE_CHARS = 200
_MAX_NAMES = 20


@dataclass(frozen=True)
class Explanation:
    ce: str
    rank: float | None
    """None if the CE does not match."""
    row: int
    """The row that gave the rank, or else the one that met the most clauses before failing."""
    clause: str | None
    """What excluded the CE."""
    values: dict[str, str]
    """The CE's attributes that the Rank, or that clause, read."""
    hints: tuple[str, ...]
    reason: str
    """All of the above on one line."""


@dataclass(frozen=True)
class _Trace:
    """An expression's result in every row, and what it read there."""

    results: list[Value]
    read: dict[str, list[Value]]
    hints: tuple[str, ...]


def explain(
    job: Job,
    table: AdTable,
    *,
    now_ms: int = 0,
    columns: Overlay | None = None,
    excluded: Mapping[str, str] | None = None,
) -> list[Explanation]:
    """The matches, best first, then every other CE by id."""
    matches = match(job, table, now_ms=now_ms, columns=columns, excluded=excluded)
    known = [*table.names(), *(columns or ())]
    rank_text = f"Rank = {unparse(job.rank)}"

    @cache
    def trace(node: Node) -> _Trace:
        evaluation = Evaluation(job.ad, table, now_ms, columns)
        results = to_values(evaluation.column(node), len(table))
        read = {}
        for name in list(evaluation.read)[:_MAX_NAMES]:
            attribute = tree.Select(tree.Name("other"), name)
            alone = Evaluation(job.ad, table, now_ms, columns)
            read[name] = to_values(alone.column(attribute), len(table))
        hints = tuple(dict.fromkeys(islice(_hints(node, job, known), _MAX_NAMES)))
        return _Trace(results, read, hints)

    def told(ce: str, rank: float | None, row: int, node: Node, text: str, how: str) -> Explanation:
        found = trace(node)
        values = {name: _short(column[row]) for name, column in found.read.items()}
        facts = ", ".join(f"{name} = {value}" for name, value in values.items())
        reason = "; ".join([how + (f" ({facts})" if facts else ""), *found.hints])
        return Explanation(
            ce, rank, row, text if rank is None else None, values, found.hints, reason
        )

    explained = [told(*matched, job.rank, rank_text, rank_text) for matched in matches]
    progress = np.zeros(len(table), np.intp)
    for at, clause in enumerate(job.clauses):
        if np.count_nonzero(progress == at):
            progress += (progress == at) & list(map(is_true, trace(clause.node).results))
    for ce in sorted(set(table.keys) - set(matches.ces)):
        row = max(table.rows_of(ce), key=progress.item)
        if excluded and ce in excluded:
            explained.append(Explanation(ce, None, row, excluded[ce], {}, (), excluded[ce]))
        elif progress[row] == len(job.clauses):
            how = f"{rank_text} is {_short(trace(job.rank).results[row])}, not a finite number"
            explained.append(told(ce, None, row, job.rank, rank_text, how))
        else:
            clause = job.clauses[progress[row]]
            result = trace(clause.node).results[row]
            how = f"fails {clause.text}"
            if not isinstance(result, int | float):
                how += f", which is {'an error' if result is ERROR else _short(result)}"
            explained.append(told(ce, None, row, clause.node, clause.text, how))
    return explained


def _short(value: Value) -> str:
    text = unparse(value, lambda real: repr(float(f"{real:.6g}")))
    return text if len(text) <= _MAX_VALUE_CHARS else text[: _MAX_VALUE_CHARS - 3] + "..."


def _nearest(name: str, names: Iterable[str]) -> str | None:
    spelt = {each.lower(): each for each in names}
    word = name.lower()[:100]
    endings = [each for each in spelt if len(word) > 3 and each.endswith(word)]
    close = get_close_matches(word, spelt, 1, 0.75) or sorted(endings, key=len)
    return spelt[close[0]] if close else None


def _hints(root: Node, job: Job, known: list[str]) -> Iterator[str]:
    """Names in the expression, or in the job's attributes that it uses, that mean nothing."""
    published = {name.lower() for name in known}
    functions = {name.lower() for name in FUNCTION_NAMES}
    nodes = list(root.walk())
    local = {name for node in nodes if isinstance(node, tree.RecordOf) for name in node.attributes}
    followed = set()
    for node in nodes:
        match node:
            case tree.Select(tree.Name(scope), name) if scope.lower() == "other" or (
                scope.lower() == "target" and not _inside_gang_match(node, nodes)
            ):
                if name.lower() not in published:
                    yield f"no CE publishes {name}" + _suggest(_nearest(name, known))
            case tree.Call(_, name, None) if name.lower() not in functions:
                yield f"there is no function {name}" + _suggest(_nearest(name, FUNCTION_NAMES))
            case tree.Name(name) if name.lower() in job.ad.attributes:
                if name.lower() not in followed:
                    followed.add(name.lower())
                    nodes += job.ad.attributes[name.lower()].walk()
            case tree.Name(name) if name.lower() not in (*_SCOPES, *local):
                near = _nearest(name, [*known, *job.ad.attributes, "other"])
                near = f"other.{near}" if near in known else near
                yield f"the job has no attribute {name}" + _suggest(near or f'the string "{name}"')


def _inside_gang_match(node: Node, nodes: list[Node]) -> bool:
    calls = (each for each in nodes if isinstance(each, tree.Call))
    return any(call.name.lower().endswith("match") and node in call.walk() for call in calls)


def _suggest(name: str | None) -> str:
    return f": did you mean {name}?" if name else ""
