"""Read the configuration from its YAML file and the environment, and explain what is wrong."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pipeline.app.config.model import Config, shared_part
from pipeline.app.config.own_file import own_file
from streams.errors import BadConfig
from streams.settings import config_folder

PREFIX = "GRIDTIDE_"
DEFAULT_FILE = "config.yaml"
FILE_VARIABLE = "GRIDTIDE_CONFIG"


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, and reads `no` and `12:00:00` as the text that they are."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"{key.value} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def whole_number(self, node: yaml.ScalarNode) -> int | str:
        as_text = ":" in node.value or re.fullmatch(r"0\d+", node.value)
        return str(node.value) if as_text else self.construct_yaml_int(node)

    def boolean(self, node: yaml.ScalarNode) -> bool | str:
        return {"true": True, "false": False}.get(node.value.lower(), str(node.value))


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.whole_number)
_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.boolean)


def site_config(named: str | os.PathLike[str] | None = None) -> Config:
    """From the named file, or ./config.yaml, or the own file of the site in the data folder."""
    if named := named or os.environ.get(FILE_VARIABLE):
        return load_config(Path(named))
    if (here := Path(DEFAULT_FILE)).exists():
        return load_config(here)
    defaults = load_config(None)
    if (own := own_file(defaults.data_dir)) and os.path.exists(own):  # noqa: PTH110
        return load_config(own).model_copy(update={"data_dir": defaults.data_dir})
    return defaults


def load_config(path: Path | None, variables: Mapping[str, str] | None = None) -> Config:
    """`variables` stand in for those of the environment that override the site's settings."""
    values, tree, text = _read(path) if path else ({}, None, b"")
    written = repr(shared_part(values))
    overridden = dict(_overrides(os.environ))
    if variables is not None:
        overridden = {keys: value for keys, value in overridden.items() if not _is_shared(keys)}
        overridden |= {keys: value for keys, value in _overrides(variables) if _is_shared(keys)}
    shared = {_variable(keys): value for keys, value in overridden.items() if _is_shared(keys)}
    for keys, value in overridden.items():
        section = values
        for key in keys[:-1]:
            if not isinstance(section.get(key), dict):
                section[key] = {}
            section = section[key]
        section[keys[-1]] = os.path.abspath(value) if keys == ("data_dir",) else value  # noqa: PTH100
    token = config_folder.set(path.parent if path else Path())
    try:
        config = Config.model_validate(values).overridden_by(shared)
        return config.read_from(path, text, written) if path else config
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False)
        lines = (f"{_source(f['loc'], overridden, path, tree)}: {_explain(f)}" for f in faults[:10])
        raise BadConfig("\n".join(lines)) from None
    finally:
        config_folder.reset(token)


def _read(path: Path) -> tuple[dict[str, Any], yaml.Node | None, bytes]:
    try:
        loader = _Loader(text := path.read_bytes())
        tree = loader.get_single_node()
        values = loader.construct_document(tree) if tree else None
    except OSError as error:
        raise BadConfig(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadConfig(f"{path}:{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise BadConfig(f"{path}: not readable as YAML: {str(error).splitlines()[0]}") from None
    if not isinstance(values, dict | None):
        raise BadConfig(f"{path}:1: expected keys and values, such as `timezone: UTC`")
    return values or {}, tree, text


def _variable(keys: Sequence[str]) -> str:
    return PREFIX + "__".join(keys).upper()


def _is_shared(keys: Sequence[str]) -> bool:
    """A profile is not, since it may name a file."""
    nested: Any = ""
    for key in reversed(keys):
        nested = {key: nested}
    return "profiles" not in keys and bool(shared_part(nested) == nested)


def _overrides(variables: Mapping[str, str]) -> Iterator[tuple[tuple[str, ...], str]]:
    for name, value in sorted(variables.items()):
        if name.startswith(PREFIX) and name != FILE_VARIABLE:
            keys = tuple(name.removeprefix(PREFIX).lower().split("__"))
            # Others use the prefix too: Kubernetes does, for a service that is called gridtide.
            ours = len(keys) > 1 or difflib.get_close_matches(keys[0], Config.model_fields, 1, 0.8)
            if ours and (value or keys == ("kafka", "topic_prefix")):
                yield keys, value


def _source(
    keys: Sequence[int | str],
    overridden: dict[tuple[str, ...], str],
    path: Path | None,
    node: yaml.Node | None,
) -> str:
    """The variable, or the file and line, that a key came from."""
    for variable in overridden:
        if keys and variable[: len(keys)] == tuple(keys):
            return _variable(variable)
    line = 0
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                if name.value == str(key):
                    line, node = name.start_mark.line, value
                    break
        elif isinstance(node, yaml.SequenceNode) and isinstance(key, int):
            node = node.value[key]
            line = node.start_mark.line if node else line
    return f"{path}:{line + 1}" if path else "configuration"


def _explain(fault: ErrorDetails) -> str:
    keys = fault["loc"]
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        known = _keys_at(keys[:-1])
        nearest = difflib.get_close_matches(str(keys[-1]).lower(), known, 1, 0.5)
        hint = f"did you mean {nearest[0]}?" if nearest else f"the keys are {', '.join(known)}"
        message = f"unknown key; {hint}"
    return f"{'.'.join(map(str, keys))}: {message}" if keys else message


def _keys_at(keys: Sequence[int | str]) -> list[str]:
    models: list[type[BaseModel]] = [Config]
    for key in keys:
        fields = [model.model_fields[str(key)] for model in models if key in model.model_fields]
        models = [model for field in fields for model in _models_in(field.annotation)] or models
    return list(dict.fromkeys(name for model in models for name in model.model_fields))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
