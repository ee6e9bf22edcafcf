"""How large and how costly an expression may be."""

from streams.errors import BadInput

MAX_TEXT_CHARS = 2**20
MAX_TOKENS = 100_000
MAX_NESTING = 100
MAX_DEPTH = 150
"""Of an evaluation, which also follows references from one attribute to another."""
MAX_STEPS = 50_000
MAX_STEPS_PER_ROW = 25
MAX_FORMULA_STEPS = 5_000
"""For one attribute of one ad in a table, so that an odd ad cannot use up a job's steps."""


class TooCostly(BadInput):
    """An evaluation went past a limit."""


class StepBudget:
    """The steps that an evaluation has left. A step is about one operator on a thousand rows.

    What is charged depends on the expression and the ads alone, never on what is cached, so an
    evaluation that is refused once is always refused.
    """

    def __init__(self, steps: float) -> None:
        self.left = steps

    def spend(self, steps: float) -> None:
        self.left -= steps
        if self.left < 0:
            raise TooCostly("the expression takes too much work to evaluate; simplify it")
