"""Likely mistakes in an expression, each with what was probably meant."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice

from pipeline.classad import tree
from pipeline.classad.evaluator import SCOPES
from pipeline.classad.functions.calls import FUNCTION_NAMES
from pipeline.classad.functions.patterns import WITH_PATTERN, pattern_fault
from pipeline.classad.tree import AttributeRef, Call, Expression, Literal, Select
from pipeline.classad.unparse import unparse
from pipeline.ranking.jdl.job import JdlJob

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
