"""What a call costs, from the sizes of its arguments."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from pipeline.classad.values import Formula, Record, Value

Cost: TypeAlias = Callable[[Sequence[Value], Sequence[float]], float]
"""The steps of one call, from its arguments and their sizes. It is linear in each size."""

ITEM_SIZE = 40
"""An item of a list counts as so many characters, besides its own."""
NODE_SIZE = 100
NON_ASCII = 4
"""Text that is not ASCII takes this many times as long."""


def size_of(value: Value, known: dict[int, int] | None = None) -> int:
    """In characters, with all that it holds. What it holds many times is measured once."""
    if type(value) is str:
        return len(value) * (1 if value.isascii() else NON_ASCII)
    if type(value) is Formula:
        return len(value.text)
    if type(value) is tuple:
        each, parts = ITEM_SIZE, value
    elif type(value) is Record:
        each, parts = NODE_SIZE, (*value.attributes, *value.attributes.values())
    elif hasattr(value, "children"):  # an expression in an ad
        each, parts = NODE_SIZE, (*value.children(), getattr(value, "value", None))
    else:
        return 0
    known = {} if known is None else known
    if id(value) not in known:
        known[id(value)] = each * len(parts) + sum([size_of(part, known) for part in parts])
    return known[id(value)]


def linear(chars_per_step: float) -> Cost:
    return lambda _, sizes: sum(sizes) / chars_per_step


USUAL = linear(200)
"""For a function that leaves each character to Python's own string methods."""
