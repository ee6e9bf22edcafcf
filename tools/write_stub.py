"""Write the types of the methods of `gridtide.Site`, for editors and type checkers."""

import inspect
import keyword
import re
import subprocess
import sys
from pathlib import Path

from pipeline.app.api import OPERATIONS
from pipeline.app.api.validation import resolved, result_type
from pipeline.app.client.site import method_name, signature_of
from streams.topic import value_type

STUB = Path(__file__).parent.parent / "pipeline" / "app" / "client" / "methods.pyi"
HEAD = """# Written by tools/write_stub.py from the declarations in pipeline/app/api.
from collections.abc import Iterable
from datetime import date, timedelta
from os import PathLike
from typing import Any
from pipeline.app.client.rows import Rows
"""


def given_as(operation, name):
    """What a caller may pass, which is wider than what validation makes of it."""
    declared, module = operation.annotation(name)
    kind, option = value_type(resolved(declared, module)), operation.options[name]
    if declared == "Assignments":
        return "dict[str, Any] | str | Iterable[str]"
    if kind in (bool, dict):
        return declared
    if re.search("Moment|Month", declared):
        return "str | int | date | None"
    is_path = option.path or re.search("FILE|FOLDER", option.metavar or "")
    text = "str | PathLike[str]" if is_path else "str"
    if kind is tuple:
        return f"{text} | Iterable[{text}{' | int' * ('Size' in declared)}] | None"
    if kind in (int, float):
        return f"{kind.__name__} | str{' | timedelta' * ('Duration' in declared)} | None"
    return f"{text} | None"


def method(operation, imports):
    parameters, star = ["self"], ["*"]
    for parameter in list(signature_of(operation).parameters.values())[1:]:
        option, kind = operation.options[parameter.name], given_as(operation, parameter.name)
        if option.positional and option.default == ():
            parameters.append(f"*{parameter.name}: {kind.removesuffix(' | None')}")
            star = []
            continue
        if not option.positional:
            parameters, star = parameters + star, []
        aliases = {flag[2:] for flag in option.flags.split()} - {
            "",
            *keyword.kwlist,
            *operation.options,
        }
        default = "" if option.default is ... else " = ..."
        parameters += [f"{name}: {kind}{default}" for name in (parameter.name, *sorted(aliases))]

    def imported(match):
        if match[1] != "typing":
            imports.add(f"from {match[1]} import {match[2]}\n")
        return match[2]

    result = inspect.formatannotation(result_type(operation) or None).replace("list[", "Rows[")
    result = re.sub(r"([\w.]+)\.(\w+)", imported, result)
    summary = inspect.getdoc(operation).partition("\n")[0]
    head = f"def {method_name(operation)}({', '.join(parameters)}) -> {result}:"
    return f'    {head}\n        """{summary}"""\n'


def stub():
    imports = set()
    methods = [method(one, imports) for words, one in OPERATIONS.items() if words != "tail"]
    text = "".join([HEAD, *imports, "class Methods:\n", *methods])
    for step in (["check", "--select", "I", "--fix"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, "--quiet", "--stdin-filename", STUB, "-"]
        text = subprocess.check_output(command, input=text, text=True)
    return text


if __name__ == "__main__":
    STUB.write_text(stub())
