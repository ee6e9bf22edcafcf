"""Declares functions of single values, and checks their arguments for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from pipeline.classad.costs import USUAL, Cost
from pipeline.classad.values import ERROR, Value

F = TypeVar("F", bound=Callable[..., Value])
OnUndefined = Literal["wins", "yields", "error", "passed"]

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float, bool),
    "list": (tuple,),
}


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    run: Callable[..., Value]
    accepts: tuple[tuple[type, ...] | None, ...]
    least: int
    repeats: bool
    undefined: OnUndefined
    test: bool
    cost: Cost

    def __call__(self, *arguments: Value) -> Value:
        if len(arguments) < self.least or (len(arguments) > len(self.accepts) and not self.repeats):
            return ERROR
        failed = ERROR in arguments
        if None in arguments and self.undefined != "passed":
            wins = self.undefined == "wins" or (self.undefined == "yields" and not failed)
            return None if wins else ERROR
        for argument, types in zip(arguments, self.accepts, strict=False):
            if types and argument is not None and type(argument) not in types:
                return ERROR
        try:
            return ERROR if failed and self.undefined != "passed" else self.run(*arguments)
        except (ValueError, TypeError, OverflowError):
            return ERROR


FUNCTIONS: dict[str, Function] = {}


def function(
    name: str,
    parameters: str,
    undefined: OnUndefined = "wins",
    test: bool = False,
    cost: Cost = USUAL,
) -> Callable[[F], F]:
    """Register a function. A ValueError, TypeError or OverflowError from it is the value error.

    `parameters` are types, or `any`; `?` marks an optional one and `*` any number of them.
    An undefined argument makes the result undefined (`wins`), does so unless another argument is
    an error (`yields`), is an `error` itself, or is `passed` to the function, as errors then are.
    A `test` has results small enough to remember.
    """

    def register(run: F) -> F:
        words = parameters.split()
        accepts = tuple(_TYPES.get(word.rstrip("?*")) for word in words)
        least = sum(word.isalpha() for word in words)
        repeats = parameters.endswith("*")
        FUNCTIONS[name.lower()] = Function(
            name, run, accepts, least, repeats, undefined, test, cost
        )
        return run

    return register
