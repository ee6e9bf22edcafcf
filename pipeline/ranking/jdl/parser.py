"""Reads gLite's Job Description Language: one job, a collection, or a parametric job."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from pipeline.classad import tree
from pipeline.classad.evaluate import evaluate
from pipeline.classad.limits import MAX_STEPS, StepBudget
from pipeline.classad.tree import Expression, RecordOf
from pipeline.classad.unparse import unparse
from pipeline.classad.values import Record, Value
from pipeline.ranking.jdl.job import JdlJob, job_from, setting_of
from streams.errors import BadInput

MAX_NODES = 10_000
MAX_EXPANDED_CHARS = 2**23
"""Of all the jobs together, counting what each inherits."""

_TOO_MUCH = f"it expands to over {MAX_NODES:,} jobs or {MAX_EXPANDED_CHARS:,} characters; split it"
_PLACEHOLDER = "_PARAM_"
Include = Callable[[str], str | None]
"""Gives the text of a file that a node names, if it is at hand."""

_NOT_INHERITED = ("type", "nodes", "nodename", "file", "dependencies")
_EXPRESSIONS = ("requirements", "rank", "defaultrank")

_WORD = r"(?:://|[\w.:@%$~=*+-]|/(?![/*])){1,1000}+"
# A stray operator or a second attribute is a mistake to report, and not more of the string.
_NOT_A_WORD = r"[=*+:%-]++[\s;]|\w++="
_WORDS = rf"{_WORD}(?:[ \t]++(?!{_NOT_A_WORD}){_WORD}){{0,100}}+"
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_ITEM = rf"\s*+(?:{_STRING}|{_WORDS})\s*+"
_FOUND = re.compile(
    rf"(?P<head>(?<![\w.=])(?P<name>\w++)\s*+=(?![=?!])\s*+)"
    rf"(?P<value>{_WORDS}|\{{{_ITEM}(?:,{_ITEM})*+\}})(?=\s*+(?:[;\]]|\Z))"
    rf"|{_STRING}|(?:#|//)[^\r\n]*+|/\*.*?(?:\*/|\Z)",
    re.DOTALL,
)


def default_job(vo: str | None = None) -> JdlJob:
    return job_from(Record({}), StepBudget(MAX_STEPS), vo=vo)


def parse_jdl(
    text: str, *, vo: str | None = None, include: Include | None = None, most: int | None = None
) -> tuple[JdlJob, ...]:
    """`vo`, a name or an FQAN, replaces the JDL's. `include` reads a file that a node names.

    Any jobs after the first `most` are not read.
    """
    jobs: list[JdlJob] = []
    size, work = 0, StepBudget(MAX_STEPS)
    for name, ad, outer in islice(_expand(_read(text), include, work), most):
        size += len(unparse(ad)) if name else 0
        if len(jobs) == MAX_NODES or size > MAX_EXPANDED_CHARS:
            raise BadInput(_TOO_MUCH)
        jobs.append(job_from(Record(ad.attributes, outer), work, name, vo, ad.lines))
    return tuple(jobs)


def _read(text: str) -> RecordOf:
    from pipeline.classad.parser import BadSyntax, parse_ad

    try:
        ad = parse_ad(text)
    except BadSyntax:
        ad = parse_ad(_with_quotes(text))
    if not ad.attributes:
        raise BadInput('the JDL is empty; it needs attributes such as Executable = "/bin/true";')
    return ad


def _with_quotes(text: str) -> str:
    """Quote each value that is plain words on one line and is not an expression.

    DIRAC writes strings without quotes: `Executable = /bin/ls;`.
    """
    from pipeline.classad.parser import parse_expression

    def item(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            return found[0]
        try:
            parse_expression(found[0])
        except BadInput:
            return f'"{found[0]}"'
        return found[0]

    def attribute(found: re.Match[str]) -> str:
        if not found["value"] or found["name"].lower() in _EXPRESSIONS:
            return found[0]
        return found["head"] + re.sub(f"{_STRING}|{_WORDS}", item, found["value"])

    return _FOUND.sub(attribute, text)


def _word(ad: RecordOf, name: str, work: StepBudget) -> str:
    value = setting_of(Record(ad.attributes), name, work)
    return value if isinstance(value, str) else ""


def _expand(
    ad: RecordOf, include: Include | None, work: StepBudget
) -> Iterator[tuple[str, RecordOf, Record | None]]:
    if "nodes" in ad.attributes or _word(ad, "type", work).lower() in ("collection", "dag"):
        parent = Record(ad.attributes)
        for name, node in _nodes(ad, include, work):
            yield name, node, parent
    elif _word(ad, "jobtype", work).lower() == "parametric":
        template = RecordOf({**ad.attributes, "parameters": tree.Literal(None)}, ad.lines)
        places = unparse(template).count(_PLACEHOLDER)
        for parameter in _parameters(ad):
            if places * len(parameter) > MAX_EXPANDED_CHARS:
                raise BadInput(_TOO_MUCH)
            yield f"Node_{parameter}", _substituted(template, parameter), None
    else:
        yield "", ad, None


def _nodes(
    ad: RecordOf, include: Include | None, work: StepBudget
) -> Iterator[tuple[str, RecordOf]]:
    nodes, line = ad.attributes.get("nodes"), ad.lines.get("nodes")
    named: list[tuple[str, Expression]] = []
    if isinstance(nodes, tree.ListOf):
        named = [(f"Node_{at}", node) for at, node in enumerate(nodes.operands)]
    elif isinstance(nodes, RecordOf):
        named = [pair for pair in nodes.attributes.items() if pair[0] != "dependencies"]
    if not named:
        raise BadInput("a collection needs Nodes, a list of jobs such as { [...], [...] }", line)
    shared = {name: value for name, value in ad.attributes.items() if name not in _NOT_INHERITED}
    for name, node in named:
        if not isinstance(node, RecordOf):
            raise BadInput(f"{name} of the collection is not a job in [ ]", line)
        name, own = _word(node, "nodename", work) or name, node.attributes.get("description", node)
        if file := _word(node, "file", work):
            own = _included(file, include, node.lines["file"])
        own = own if isinstance(own, RecordOf) else node
        if "nodes" in own.attributes:
            raise BadInput(f"{name} is itself a collection, which a node cannot be", line)
        yield name, RecordOf({**shared, **own.attributes}, {**ad.lines, **own.lines})


def _included(file: str, include: Include | None, line: int) -> RecordOf:
    try:
        if (text := include and include(file)) is None:
            raise BadInput("its text was not sent; put it in the collection")
        ad = _read(text)
    except OSError as error:
        raise BadInput(f"cannot read the node's file {file!r}: {error.strerror}", line) from None
    except BadInput as error:
        raise BadInput(f"in the node's file {file!r}: {error}", line) from None
    return RecordOf(ad.attributes, dict.fromkeys(ad.lines, line))


def _parameters(ad: RecordOf) -> list[str]:
    given, line = ad.attributes.get("parameters"), ad.lines.get("parameters")
    if isinstance(given, tree.ListOf):  # Its items are often bare words.
        return [_parameter(item) for item in given.operands]
    record = Record(ad.attributes)
    bound, start, step = (
        evaluate(ad.attributes.get(name, tree.Literal(default)), record)
        for name, default in [("parameters", None), ("parameterstart", 0), ("parameterstep", 1)]
    )
    if isinstance(bound, tuple) and bound:
        return [_parameter(item) for item in bound]
    if {type(bound), type(start), type(step)} != {int} or step < 1 or start >= bound:
        raise BadInput(
            "Parameters must be a list, or an integer above ParameterStart with a ParameterStep "
            "of 1 or more",
            line,
        )
    return [str(number) for number in range(start, bound, step)[: MAX_NODES + 1]]


def _parameter(item: Expression | Value) -> str:
    item = item.value if isinstance(item, tree.Literal) else item
    return item if isinstance(item, str) else unparse(item)


def _substituted(ad: RecordOf, parameter: str) -> RecordOf:
    def value(item: Value) -> Value:
        if isinstance(item, tuple):
            return tuple(map(value, item))
        return item.replace(_PLACEHOLDER, parameter) if isinstance(item, str) else item

    def node(old: Expression) -> Expression:
        match old:
            case tree.Literal(str() | tuple()):
                return tree.Literal(value(old.value))
            case tree.AttributeRef(name) if name == _PLACEHOLDER:
                number = re.fullmatch(r"-?[0-9]{1,18}", parameter)
                return tree.Literal(int(parameter) if number else parameter)
            case tree.Select():
                return replace(old, base=node(old.base))
            case tree.Compound():
                return replace(old, operands=tuple(map(node, old.operands)))
            case RecordOf():
                return _substituted(old, parameter)
        return old

    return RecordOf({name: node(old) for name, old in ad.attributes.items()}, ad.lines)


SMALL_CHARS = 16_384


def jobs_of(jdl: str | None, vo: str | None = None, most: int | None = None) -> tuple[JdlJob, ...]:
    """Many small jobs are remembered, but only a few collections and long texts."""
    return (_single(jdl, vo) if len(jdl or "") <= SMALL_CHARS else None) or _any(jdl, vo, most)


@lru_cache(maxsize=1024)
def _single(jdl: str | None, vo: str | None) -> tuple[JdlJob, ...] | None:
    return jobs if len(jobs := _any(jdl, vo, 2)) == 1 else None


@lru_cache(maxsize=4)
def _any(jdl: str | None, vo: str | None, most: int | None) -> tuple[JdlJob, ...]:
    return (default_job(vo),) if jdl is None else parse_jdl(jdl, vo=vo, most=most)
