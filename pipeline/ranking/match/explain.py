"""Why each CE has its rank, or which clause kept it out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from pipeline.classad import tree
from pipeline.classad.columns import to_values
from pipeline.classad.evaluate import Evaluation
from pipeline.classad.evaluator import Overlay
from pipeline.classad.table import AdTable
from pipeline.classad.tree import Expression
from pipeline.classad.unparse import unparse
from pipeline.classad.values import ERROR, Value, is_true
from pipeline.ranking.jdl.job import JdlJob
from pipeline.ranking.match.hints import hints_for
from pipeline.ranking.match.matchmaker import match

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
    hints: tuple[str, ...]
    reason: str
    """All of the above on one line, with the CE's attributes that the Rank or the clause read."""


@dataclass(frozen=True)
class _Trace:
    """An expression's result in every row, and what it read there."""

    results: list[Value]
    read: dict[str, list[Value]]
    hints: tuple[str, ...]


def explain(
    job: JdlJob,
    table: AdTable,
    *,
    now_ms: int = 0,
    columns: Overlay | None = None,
    excluded: Mapping[str, str] | None = None,
) -> list[Explanation]:
    """The matches, best first, then every other CE by id."""
    columns = {
        name: cache(each) if callable(each) else each for name, each in (columns or {}).items()
    }
    matches = match(job, table, now_ms=now_ms, columns=columns, excluded=excluded)
    known = [*table.names(), *columns]
    evaluation = Evaluation(job.ad, table, now_ms, columns)
    written = {node for own in job.ad.attributes.values() for node in own.walk()}
    rank_text = f"Rank = {unparse(job.rank)}"

    @cache
    def trace(node: Expression) -> _Trace:
        evaluation.read.clear()
        results = to_values(evaluation.column(node), len(table))
        read = {}
        for name in list(evaluation.read)[:_MAX_NAMES]:
            attribute = tree.Select(tree.AttributeRef("other"), name)
            alone = Evaluation(job.ad, table, now_ms, columns)
            read[name] = to_values(alone.column(attribute), len(table))
        return _Trace(results, read, hints_for(node, job, known) if node in written else ())

    def told(
        ce: str, rank: float | None, row: int, node: Expression, text: str, how: str
    ) -> Explanation:
        found = trace(node)
        facts = ", ".join(f"{name} = {_short(values[row])}" for name, values in found.read.items())
        reason = "; ".join([how + (f" ({facts})" if facts else ""), *found.hints])
        return Explanation(ce, rank, row, text if rank is None else None, found.hints, reason)

    explained = [told(*matched, job.rank, rank_text, rank_text) for matched in matches]
    progress = np.zeros(len(table), np.intp)
    for ce in excluded or ():
        progress[table.rows_of(ce)] = -1
    for at, clause in enumerate(job.clauses):
        if np.count_nonzero(progress == at):
            progress += (progress == at) & list(map(is_true, trace(clause.node).results))
    for ce in sorted(set(table.keys) - set(matches.ces)):
        row = max(table.rows_of(ce), key=progress.item)
        if excluded and ce in excluded:
            explained.append(Explanation(ce, None, row, excluded[ce], (), excluded[ce]))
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


def mistakes(job: JdlJob, table: AdTable, extra_names: Iterable[str] = ()) -> tuple[str, ...]:
    """What looks wrong in the job's Requirements and Rank, whether or not it excluded a CE."""
    own = [
        job.ad.attributes[name] for name in ("requirements", "rank") if name in job.ad.attributes
    ]
    return hints_for(tree.ListOf(tuple(own)), job, [*table.names(), *extra_names])


def _short(value: Value) -> str:
    text = unparse(value, lambda real: repr(float(f"{real:.6g}")))
    return text if len(text) <= _MAX_VALUE_CHARS else text[: _MAX_VALUE_CHARS - 3] + "..."
