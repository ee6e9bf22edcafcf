"""Why each CE has its rank, or which clause kept it out, and what was probably meant."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from itertools import islice

import numpy as np

from pipeline.classad import tree
from pipeline.classad.columns import to_values
from pipeline.classad.evaluate import Evaluation
from pipeline.classad.evaluator import SCOPES, Overlay
from pipeline.classad.functions.calls import FUNCTION_NAMES
from pipeline.classad.functions.patterns import WITH_PATTERN, pattern_fault
from pipeline.classad.table import AdTable
from pipeline.classad.tree import AttributeRef, Call, Expression, Literal, Select
from pipeline.classad.unparse import unparse
from pipeline.classad.values import ERROR, Value, is_true
from pipeline.ranking.jdl.job import JdlJob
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
    columns = {name: cache(c) if callable(c) else c for name, c in (columns or {}).items()}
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


_MAX_HINTS = 20
_FUNCTIONS = {name.lower() for name in FUNCTION_NAMES}
_OVER_ADS = ("anymatch", "allmatch", "whichmatch", "countmatches", "evalineachcontext")


def hints_for(root: Expression, job: JdlJob, published: list[str]) -> tuple[str, ...]:
    """`published` names the attributes that any CE has."""
    return tuple(dict.fromkeys(islice(_hints(root, job, published), _MAX_HINTS)))


def _reached(root: Expression, job: JdlJob) -> Iterator[tuple[Expression, bool]]:
    """The nodes of the expression and of the job's attributes that it uses.

    With each, whether it is inside an ad or a test of ads, which has names of its own.
    """
    waiting, unvisited = [(root, False)], dict(job.ad.attributes)
    while waiting:
        node, inner = waiting.pop()
        yield node, inner
        if isinstance(node, AttributeRef) and node.name.lower() in unvisited:
            waiting.append((unvisited.pop(node.name.lower()), inner))
        over_ads = isinstance(node, Call) and node.name.lower() in _OVER_ADS
        inner = inner or over_ads or isinstance(node, tree.RecordOf)
        waiting += [(child, inner) for child in reversed(node.children())]


def _hints(root: Expression, job: JdlJob, published: list[str]) -> Iterator[str]:
    known = {name.lower() for name in published}
    for whole in root.children() if isinstance(root, tree.ListOf) else [root]:
        if isinstance(whole, Literal) and isinstance(whole.value, str):
            yield "Requirements and Rank are expressions: write them without quotes"
    for node, inner in _reached(root, job):
        match node:
            case Select(AttributeRef(scope), name) if name.lower() not in known:
                if scope.lower() == "other" or (scope.lower() == "target" and not inner):
                    yield f"no CE publishes {name}" + _suggest(_nearest(name, published))
            case AttributeRef(name) if not (inner or name.lower() in SCOPES):
                if name.lower() not in job.ad.attributes:
                    near = _nearest(name, [*published, *job.ad.attributes, "other"])
                    near = f"other.{near}" if near in published else near
                    yield f"the job has no attribute {name}" + _suggest(near or f'"{name}"')
            case Call(_, name) if name.lower() not in _FUNCTIONS:
                yield f"there is no function {name}" + _suggest(_nearest(name, FUNCTION_NAMES))
            case Call((Literal(str(pattern)), *_), name) if name.lower() in WITH_PATTERN:
                if fault := pattern_fault(pattern):
                    yield f"{unparse(pattern[:80])} is not a regular expression: {fault[:80]}"
            case Call((Select() as first, Literal(str()) as second), name):
                if name.lower() in ("member", "regexp"):
                    turned = unparse(Call((second, first), name))
                    yield "the arguments may be the wrong way round" + _suggest(turned[:200])


def _nearest(name: str, names: Iterable[str]) -> str | None:
    spelt = {each.lower(): each for each in names}
    word = name.lower()[:100]
    endings = [each for each in spelt if len(word) > 3 and each.endswith(word)]
    close = get_close_matches(word, spelt, 1, 0.75) or sorted(endings, key=len)
    return spelt[close[0]] if close else None


def _suggest(name: str | None) -> str:
    return f": did you mean {name}?" if name else ""
