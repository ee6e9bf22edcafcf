"""Evaluates text, for tests."""

from pipeline.classad.columns import to_values
from pipeline.classad.evaluate import Evaluation
from pipeline.classad.parser import parse_ad, parse_expression
from pipeline.classad.table import AdTable
from pipeline.classad.values import Record


def table_of(*ads):
    table = AdTable()
    for at, ad in enumerate(ads):
        table.put(f"ce{at}", [ad])
    return table


def over(text, table, job="", **options):
    """The value in each row."""
    evaluation = Evaluation(Record(parse_ad(job).attributes), table, **options)
    return to_values(evaluation.column(parse_expression(text)), len(table))


def value(text, job="", **options):
    return over(text, table_of({}), job, **options)[0]
