"""Reads gLite's Job Description Language: one job, a collection, or a parametric job."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import islice
from operator import methodcaller

from pipeline.classad import tree
from pipeline.classad.limits import MAX_STEPS, StepBudget
from pipeline.classad.tree import Expression, RecordOf
from pipeline.classad.unparse import unparse
from pipeline.classad.values import Record
from pipeline.ranking.jdl import dirac
from pipeline.ranking.jdl.job import JdlJob, job_from, setting_of
from pipeline.ranking.jdl.parameters import PLACEHOLDER, glite_parameters, substituted
from streams.errors import BadInput

MAX_NODES = 10_000
MAX_EXPANDED_CHARS = 2**23
"""Of all the jobs together, counting what each inherits."""

_TOO_MUCH = f"it expands to over {MAX_NODES:,} jobs or {MAX_EXPANDED_CHARS:,} characters; split it"
Include = Callable[[str], str | None]
"""Gives the text of a file that a node names, if it is at hand."""

_NOT_INHERITED = ("type", "nodes", "nodename", "file", "dependencies")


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
    from pipeline.ranking.jdl.unquoted import with_quotes

    try:
        ad = parse_ad(text)
    except BadSyntax:
        ad = parse_ad(with_quotes(text))
    if not ad.attributes:
        raise BadInput('the JDL is empty; it needs attributes such as Executable = "/bin/true";')
    return ad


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
    elif dirac.is_parametric(ad):
        yield from _dirac_jobs(ad)
    elif _word(ad, "jobtype", work).lower() == "parametric":
        template = RecordOf({**ad.attributes, "parameters": tree.Literal(None)}, ad.lines)
        places = unparse(template).count(PLACEHOLDER)
        for parameter in glite_parameters(ad, MAX_NODES + 1):
            if places * len(parameter) > MAX_EXPANDED_CHARS:
                raise BadInput(_TOO_MUCH)
            fill = methodcaller("replace", PLACEHOLDER, parameter)
            yield f"Node_{parameter}", substituted(template, fill), None
    else:
        yield "", ad, None


def _dirac_jobs(ad: RecordOf) -> Iterator[tuple[str, RecordOf, None]]:
    """Jobs that differ only in their arguments and files are ranked as one."""
    if not dirac.jobs_differ(ad):
        yield "", ad, None
        return
    own = {name: node for name, node in ad.attributes.items() if not name.startswith("parameters")}
    places = Counter(map(str.lower, dirac.PLACE.findall(unparse(RecordOf(own, ad.lines)))))
    for filling in dirac.fillings(ad):
        if sum(places[place] * len(text) for place, text in filling.items()) > MAX_EXPANDED_CHARS:
            raise BadInput(_TOO_MUCH)
        job = substituted(RecordOf(own, ad.lines), partial(dirac.filled, filling))
        yield f"Node_{filling['%n']}", job, None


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
