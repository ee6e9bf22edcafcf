"""Function calls."""

from pipeline.classad import columns as c
from pipeline.classad import tree
from pipeline.classad.evaluate import Evaluation
from pipeline.classad.values import Record

FUNCTION_NAMES: list[str] = []


def call(evaluation: Evaluation, node: tree.Call, scope: Record) -> c.Column:
    """An unknown function is an error."""
    return c.ALL_ERROR
