"""What differs between two sets of settings, key by key."""

from collections.abc import Iterator
from types import NoneType
from typing import Any

KeyChange = tuple[str, Any, Any]
"""A key, its old value and its new one."""


def changes(old: Any, new: Any, key: str = "") -> list[KeyChange]:
    return [] if old == new else list(_within(old, new, key)) or [(key, old, new)]


def _within(old: Any, new: Any, key: str) -> Iterator[KeyChange]:
    """Of what came or left whole, the keys without a value are left out."""
    whole = old is None or new is None
    for name, before, after in _parts(old, new):
        if not (whole and (after if old is None else before) in (None, [], {})):
            yield from changes(before, after, f"{key}{name}".removeprefix("."))


def _parts(old: Any, new: Any) -> list[KeyChange]:
    """Lists of one length are compared by position; others show what left and what came."""
    kinds = {type(old), type(new)} - {NoneType}
    if kinds == {dict}:
        old, new = old or {}, new or {}
        return [(f".{name}", old.get(name), new.get(name)) for name in old | new]
    if kinds != {list}:
        return []
    old, new = old or [], new or []
    if len(old) == len(new):
        return [(f"[{at}]", *pair) for at, pair in enumerate(zip(old, new, strict=True))]
    left = [(f"[{at}]", one, None) for at, one in enumerate(old) if one not in new]
    return [*left, *((f"[{at}]", None, one) for at, one in enumerate(new) if one not in old)]
