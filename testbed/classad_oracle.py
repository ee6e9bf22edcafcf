"""Compares gridtide's ClassAd evaluator with HTCondor's `classad2` on generated expressions.

Each expression is evaluated over a table of synthetic ads, whose attributes are missing, of mixed
types or expressions themselves, and by `classad2` on one ad at a time. Values and types must be
equal. The generator leaves out the deliberate differences that docs/jdl.md lists.
"""

import importlib
import os
import random
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import classad2

from pipeline.classad.columns import to_values
from pipeline.classad.evaluate import Evaluation
from pipeline.classad.parser import parse_ad, parse_expression
from pipeline.classad.reader import read_ads
from pipeline.classad.table import AdTable
from pipeline.classad.tree import PRECEDENCE
from pipeline.classad.values import ERROR, AbsTime, Record, RelTime

# Importing htcondor2 adds split and the stringList functions to classad2. Without the setting it
# would also let a bare name fall through to the other ad, which neither classad2 nor gLite does.
os.environ.update(CONDOR_CONFIG="ONLY_ENV", _CONDOR_STRICT_CLASSAD_EVALUATION="true")
importlib.import_module("htcondor2")

ADS = 8
EXPRESSIONS_PER_TABLE = 50

LITERALS = {
    "int": [
        "0",
        "1",
        "2",
        "3",
        "-1",
        "-7",
        "10",
        "63",
        "64",
        "100",
        "2147483648",
        "9007199254740993",
        "9223372036854775807",
    ],
    "real": [
        "0.0",
        "0.5",
        "1.0",
        "2.5",
        "-2.5",
        "3.5",
        "-0.0",
        "1e-9",
        "1e10",
        "1e308",
        "9007199254740992.0",
    ],
    "bool": ["true", "false", "TRUE"],
    "string": [
        f'"{text}"'
        for text in (
            *("", "a", "A", "b", "_", "ab", "cms", "CMS", "ce.cern.ch", "true", "é", "É"),
            *("12", "-3.5x", "1.10", "1.9", "1.09", "a, b", "b,A,,c", "1,2,6", "u@h", r"q\"t"),
        )
    ],
    "list": ["{}", "{1,2,3}", '{"a","CMS"}', '{1,"a",2.5}', "{true,undefined}", '{"b",{1}}'],
    "record": ["[p=1]", '[p="a";q=2.5]', "[p=2;q=p+1]"],
    "odd": ["undefined", "error"],
}
LITERALS["number"] = LITERALS["int"] + LITERALS["real"]
ATTRIBUTES = {"int": "ij", "real": "xy", "bool": "bc", "string": "st", "list": "lm", "record": "r"}
ATTRIBUTES["number"] = "ijxy"
FIXED = {
    "pattern": ['"a"', '"^c"', '"(c)(.)"', '"[0-9]+$"', '"*"', '"a|B"', r'"\\."', "undefined", "1"],
    "options": ['"i"', '""', '"I"', "undefined"],
    "template": ['"x"', r'"<\\0>"', '""'],
    "separators": ['","', '". "', '"@"'],
    "comparison": ['"<"', '"=="', '">="', '"!="', '"is"', '"isnt"', '"x"', "undefined"],
    "small": ["0", "1", "2", "-1", "-2", "5", "undefined", "1.0"],
    "ascii": ['"abcde"', '""', '"ce.cern.ch"', "undefined", "7"],
    "version": [
        *(f'"{text}"' for text in ("1.10", "1.9", "1.09", "1.009", "1.0", "1.00", "1", "1.9a", "")),
        *("12", "undefined", "error"),
    ],
    "figures": ['"1,2,6"', '"2.5, 1"', '"-3 4"', '""', '"a"', '"7x"', "undefined", "3"],
    "step": ["2", "0", "2.5", "{1,5}", "{}", '"a"', "undefined"],
    "moderate": ["3", "-7", "2.5", "100", "0", "86465", "undefined"],
    "ads": ["{[n=1],[n=2]}", "{}", '{[n="a"],[o=1]}'],
}

# What gives each type. A word in <> is filled in; `text` is anything but a list or a record.
FORMS = {
    "number": """<number> <+-*/> <number> | <number> <+-*/> <number> | <int> | <int> | -<number>
        | +<number> | real(<any>) | pow(real(<number>), <small>)
        | pow(size(<any>), <small>) | sum(<list>) | avg(<list>) | min(<list>)
        | max(<list>) | quantize(<moderate>, <step>) | stringListSum(<figures>)
        | stringListAvg(<figures>) | stringListMin(<figures>) | stringListMax(<figures>)
        | real(relTime(<moderate>) * 2)""",
    "int": """<int> <+-*/%> <int> | <int> <bits> <int> | ~<int> | int(<any>) | floor(<number>)
        | ceiling(<number>) | round(<number>) | size(<any>) | strcmp(<text>, <text>)
        | stricmp(<text>, <text>) | stringListSize(<string>) | countMatches(n == 1, <ads>)""",
    "bool": """<bool> <logic> <bool> | <bool> <logic> <bool> | <bool> <logic> <bool> <logic> <bool>
        | !<bool> | <number> <compare> <number> | <number> <compare> <number>
        | <string> <compare> <string> | <string> <compare> <string> | <any> <compare> <any>
        | <is>(<any>) | bool(<any>) | member(<text>, <list>) | identicalMember(<text>, <list>)
        | regexp(<pattern>, <string>) | regexp(<pattern>, <string>, <options>)
        | regexpMember(<pattern>, <list>) | stringListMember(<string>, <string>)
        | stringListIMember(<string>, <string>, <separators>)
        | stringListSubsetMatch(<string>, <string>) | stringListsIntersect(<string>, <string>)
        | stringList_regexpMember(<pattern>, <string>) | versionGE(<version>, <version>)
        | versionLT(<version>, <version>) | version_in_range(<version>, <version>, <version>)
        | (versioncmp(<version>, <version>) > 0) | anyCompare(<comparison>, <list>, <text>)
        | allCompare(<comparison>, <list>, <text>) | absTime(<moderate>) <compare> absTime(3)""",
    "string": """strcat(<text>, <text>) | string(<text>) | toLower(<text>) | toUpper(<text>)
        | substr(<ascii>, <small>) | substr(<ascii>, <small>, <small>) | interval(<moderate>)
        | join(<separators>, <text>, <text>) | join(<separators>, <split>)
        | <split>[<small>]
        | regexps(<pattern>, <string>, <template>) | replace(<pattern>, <string>, <template>)
        | replaceAll(<pattern>, <string>, <template>)""",
    "list": """{<any>, <any>} | {<number>, <number>} | {<string>}""",
    "split": """split(<string>) | split(<string>, <separators>) | splitUserName(<string>)
        | splitSlotName(<string>)""",
    "record": "[p = <any>; q = <text>]",
    "same": """<bool> ? <same> : <same> | ifThenElse(<bool>, <same>, <same>) | <same> ?: (<same>)
        | {<same>, <same>}[<small>] | [p = <same>].p""",
    "any": """<any> <operator> <any> | (<list>)[(<int>) % 4] | (<record>).p | (<record>)["q"]
        | (<ads>).n[<small>]""",
}
CHOICES = {
    **{name: [form.strip() for form in forms.split("|")] for name, forms in FORMS.items()},
    "+-*/": list("+-*/"),
    "+-*/%": list("+-*/%"),
    "bits": ["&", "|", "^", "<<", ">>", ">>>"],
    "logic": ["&&", "||"],
    "compare": ["==", "!=", "<", "<=", ">", ">=", "=?=", "=!=", "is", "isnt"],
    "operator": list(PRECEDENCE),
    "is": [
        f"is{kind}"
        for kind in ["Undefined", "Error", "Boolean", "Integer", "Real", "String", "List"]
    ],
}
TYPES = ["number", "int", "bool", "bool", "string", "list", "record"]


def expression(rng: random.Random, wanted: str, depth: int) -> str:
    """Mostly of the wanted type, since an expression of random types is nearly always an error."""
    if wanted in FIXED:
        return rng.choice(FIXED[wanted])
    if wanted == "split":
        return fill(rng, rng.choice(CHOICES[wanted]), wanted, depth)
    if wanted not in (*TYPES, "any", "text"):
        return rng.choice(CHOICES[wanted])
    if wanted == "text":
        inner = expression(rng, rng.choice(TYPES[:5]), depth)
        return f"[v = {inner}; w = isList(v) || isClassAd(v) ? 0 : v].w"
    if rng.random() < 0.07 or (wanted == "any" and (depth <= 0 or rng.random() < 0.7)):
        wanted = rng.choice(TYPES)
    if wanted != "any" and (depth <= 0 or rng.random() < 0.15):
        if rng.random() < 0.45:
            return rng.choice(LITERALS["odd" if rng.random() < 0.05 else wanted])
        scope = rng.choice(["other.", "other.", "other.", "TARGET.", "my.", ""])
        return scope + rng.choice([str.lower, str.upper])(rng.choice(ATTRIBUTES[wanted]))
    return fill(rng, rng.choice(CHOICES["same" if rng.random() < 0.15 else wanted]), wanted, depth)


def fill(rng: random.Random, form: str, wanted: str, depth: int) -> str:
    text, *holes = form.split("<")
    for hole in holes:
        name, _, after = hole.partition(">")
        text += expression(rng, wanted if name == "same" else name, depth - 1) + after
    return f"({text})" if rng.random() < 0.7 else text


def ad_text(rng: random.Random, formulas: list[str]) -> str:
    attributes = []
    for kind in ("int", "real", "bool", "string", "list", "record"):
        for name in ATTRIBUTES[kind]:
            pool = LITERALS[kind] if rng.random() < 0.8 else rng.choice(list(LITERALS.values()))
            if rng.random() < 0.9:
                attributes.append(
                    f"{name} = {rng.choice(formulas if rng.random() < 0.08 else pool)}"
                )
    return f"[{'; '.join(attributes)}]"


def comparable(value: Any) -> Any:
    """Either evaluator's value, in a form that keeps its type."""
    if isinstance(value, classad2.ExprTree):
        return comparable(value.eval())
    if value is None or value is classad2.Value.Undefined:
        return "undefined"
    if value is ERROR or value is classad2.Value.Error:
        return "error"
    if isinstance(value, list | tuple):
        return "list"
    if isinstance(value, Record | classad2.ClassAd):
        return "record"
    if isinstance(value, AbsTime | RelTime | datetime):
        return "time"
    return f"{type(value).__name__} {value!r}"


def compare(count: int, seed: int) -> Iterator[tuple[str, str, str, Any, Any]]:
    """For each expression and ad: the expression, the job, the ad, and the two results."""
    rng = random.Random(seed)
    for start in range(0, count, EXPRESSIONS_PER_TABLE):
        job_text = ad_text(rng, ["other.i", "x * 2", "other.s ?: t", "b || other.b"])
        texts = [ad_text(rng, ["target.j + 1", "i", "my.s", "y < target.y"]) for _ in range(ADS)]
        job, table = Record(parse_ad(job_text).attributes), AdTable()
        for ad in read_ads(enumerate(texts)):
            table.put(str(ad.line), [ad.attributes])
        their_job, their_ads = classad2.ClassAd(job_text), list(map(classad2.ClassAd, texts))
        for _ in range(min(EXPRESSIONS_PER_TABLE, count - start)):
            text = expression(rng, rng.choice([*TYPES[:6], "any"]), rng.randint(1, 4))
            ours = to_values(Evaluation(job, table).column(parse_expression(text)), ADS)
            for value, ad, source in zip(ours, their_ads, texts, strict=True):
                for asked, mine in with_items(text, value):
                    theirs = classad2.ExprTree(asked).eval(their_job, ad)
                    yield asked, job_text, source, comparable(mine), comparable(theirs)


def with_items(text: str, value: Any) -> Iterator[tuple[str, Any]]:
    """`classad2` leaves a list's items unevaluated, so each is asked for by its index."""
    yield text, value
    if isinstance(value, tuple):
        yield f"size({text})", len(value)
        for at, item in enumerate(value):
            yield from with_items(f"({text})[{at}]", item)
