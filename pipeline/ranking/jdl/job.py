"""A job as the matchmaker sees it: its own clauses, gLite's, and its Rank."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from pipeline.classad import tree
from pipeline.classad.evaluate import evaluate
from pipeline.classad.fqans import covers
from pipeline.classad.limits import StepBudget
from pipeline.classad.tree import Expression, Literal
from pipeline.classad.unparse import unparse
from pipeline.classad.values import Record, Value, fold
from streams.errors import BadInput


@dataclass(frozen=True, eq=False)
class Clause:
    """One condition that a CE must meet."""

    node: Expression
    wording: str | None = None

    @cached_property
    def text(self) -> str:
        return self.wording or unparse(self.node)


@dataclass(frozen=True, eq=False)
class JdlJob:
    name: str
    """Of a node of a collection or of a parametric job; otherwise empty."""
    ad: Record
    clauses: tuple[Clause, ...]
    rank: Expression
    vo: str | None
    fqans: tuple[str, ...]
    cpus: int
    wall_s: int | None
    fuzzy_factor: float | None


def _other(name: str) -> Expression:
    return tree.Select(tree.AttributeRef("other"), name)


def _compare(left: Expression, symbol: str, right: Expression) -> Expression:
    return tree.Chain((left, right), (symbol,))


# Built by hand, so that a job with no JDL does not load the parser.
_DEFAULT_RANK = tree.Unary((_other("GlueCEStateEstimatedResponseTime"),), "-")
_IN_PRODUCTION = Clause(_compare(_other("GlueCEStateStatus"), "==", Literal("Production")))
_LIMIT = _other("GlueCEPolicyMaxTotalJobs")
_BELOW_LIMIT = _compare(
    _compare(_LIMIT, "==", Literal(0)), "||", _compare(_other("GlueCEStateTotalJobs"), "<", _LIMIT)
)
_HAS_ROOM = Clause(tree.OrElse((_BELOW_LIMIT, Literal(True))), unparse(_BELOW_LIMIT))
_WALL_LIMIT = "other.gluecepolicymaxwallclocktime"
_MAX_NUMBER = 10**9
_DIRAC_CPUS = ("numberofprocessors", "minnumberofprocessors")

MATCHED_BY = (
    *("requirements", "rank", "defaultrank", "fuzzyrank", "fuzzyfactor", "walltimeseconds"),
    *("virtualorganisation", "virtualorganization", "voms_fqan"),
    *("cpunumber", "nodenumber", "smpgranularity", *_DIRAC_CPUS),
)
"""The attributes that `job_from` reads."""


def job_from(
    ad: Record,
    work: StepBudget,
    name: str = "",
    vo: str | None = None,
    lines: Mapping[str, int] | None = None,
) -> JdlJob:
    """`vo`, a name or an FQAN, replaces the ad's own."""

    def setting(key: str, *types: type, wanted: str) -> Value:
        if key.lower() not in ad.attributes:
            return None
        value = setting_of(ad, key, work)
        if isinstance(value, str) and str not in types:  # People quote numbers and booleans.
            word = value.strip().lower()
            number = word.isdecimal() and len(word) < 19
            value = int(word) if number else {"true": True, "false": False}.get(word, value)
        if type(value) is float and int in types and value.is_integer():
            value = int(value)
        if type(value) in types and (type(value) in (str, bool) or 0 < value <= _MAX_NUMBER):
            return value
        written = unparse(ad.attributes[key.lower()])[:80]
        raise BadInput(f"{key} must be {wanted}, not {written}", (lines or {}).get(key.lower()))

    def count(key: str) -> Value:
        return setting(key, int, wanted=f"a whole number from 1 to {_MAX_NUMBER:,}")

    def text(key: str) -> Value:
        return (setting(key, str, wanted="a string") or "").strip()

    fqan = None if vo else text("VOMS_FQAN")
    vo = vo or text("VirtualOrganisation") or text("VirtualOrganization") or fqan or None
    if vo:
        fqan, vo = "/" + (fqan or vo).lstrip("/"), vo.strip("/").partition("/")[0]
    cpus, per_host = count("CpuNumber") or count("NodeNumber"), count("SMPGranularity")
    per_host = per_host or _dirac_cpus(ad, work)

    own = list(_conjuncts(ad.attributes.get("requirements")))
    clauses = [_IN_PRODUCTION]
    if vo and fqan:
        operands = (_other("GlueCEAccessControlBaseRule"), Literal(vo), Literal(fqan))
        who = f"VO {vo}" if fqan == f"/{vo}" else fqan
        clauses.append(Clause(tree.Call(operands, "admits", _admits), f"access for {who}"))
    clauses += [Clause(node) for node in own]
    for attribute, least in (
        ("GlueCEInfoTotalCPUs", cpus),
        ("GlueHostArchitectureSMPSize", per_host),
    ):
        if least:
            clauses.append(Clause(_compare(_other(attribute), ">=", Literal(least))))
    clauses.append(_HAS_ROOM)

    fuzzy = setting("FuzzyRank", bool, wanted="true or false")
    factor = setting("FuzzyFactor", int, float, wanted="a number above 0") if fuzzy else None
    return JdlJob(
        name=name,
        ad=ad,
        clauses=tuple({clause.text: clause for clause in clauses}.values()),
        rank=ad.attributes.get("rank") or ad.attributes.get("defaultrank") or _DEFAULT_RANK,
        vo=vo,
        fqans=(fqan,) if fqan else (),
        cpus=cpus or per_host or 1,
        wall_s=count("WallTimeSeconds") or _wall_s_asked_of_ce(own, ad, work),
        fuzzy_factor=float(factor or 1) if fuzzy else None,
    )


def _dirac_cpus(ad: Record, work: StepBudget) -> int | None:
    """The cores that it needs on its one host, if they are more than any CE offers anyway."""
    texts = (str(setting_of(ad, name, work)) for name in _DIRAC_CPUS)
    counts = (int(text) for text in texts if re.fullmatch(r"[0-9]{1,9}", text))
    return next((count for count in counts if count > 1), None)


def _conjuncts(node: Expression | None) -> Iterator[Expression]:
    if isinstance(node, tree.Chain) and node.symbols[0] == "&&":
        for operand in node.operands:
            yield from _conjuncts(operand)
    elif node:
        yield node


def _wall_s_asked_of_ce(clauses: list[Expression], ad: Record, work: StepBudget) -> int | None:
    """JDL has no time limit of its own: people ask for a queue that allows so many minutes."""
    for clause in clauses:
        if isinstance(clause, tree.Chain) and clause.symbols in ((">",), (">=",), ("<",), ("<=",)):
            limit, least = clause.operands[:: 1 if ">" in clause.symbols[0] else -1]
            if unparse(limit).lower().replace("target.", "other.") == _WALL_LIMIT:
                minutes = evaluate(least, ad, work=work)
                if type(minutes) in (int, float) and 1 <= minutes * 60 <= _MAX_NUMBER:
                    return int(minutes * 60)
    return None


def setting_of(ad: Record, name: str, work: StepBudget) -> Value:
    """An attribute's value, where a bare word such as `vo.example.org` stands for itself."""
    node = ad.attributes.get(name.lower())
    if node is None or isinstance(node, tree.Literal):
        return node and node.value
    value = evaluate(tree.AttributeRef(name), ad, work=work)
    if value is None and re.fullmatch(r"'?[\w./-]+'?", word := unparse(node).replace(" ", "")):
        return word.strip("'")
    return value


def _admits(rules: Value, vo: str, fqan: str) -> bool:
    """A rule must name the VO or cover the FQAN, and none deny them. No rules admit everyone."""
    if rules is None or rules == ():
        return True
    admitted = False
    for rule in rules if isinstance(rules, tuple) else (rules,):
        if not isinstance(rule, str):
            continue
        *prefixes, subject = (word.strip() for word in fold(rule).split(":"))
        if not set(prefixes) <= {"deny", "vo", "voms", "fqan"}:
            continue
        if covers(subject, fqan if subject.startswith("/") else vo) or fold(rule) == "all":
            if "deny" in prefixes:
                return False
            admitted = True
    return admitted
