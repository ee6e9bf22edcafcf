import random

import numpy as np

from pipeline.classad.columns import numbers, to_values
from pipeline.classad.evaluate import Evaluation
from pipeline.classad.parser import parse_expression
from pipeline.classad.table import AdTable
from pipeline.classad.values import ERROR, Formula, Record
from tests.classad.expressions import over, table_of

VALUES = [None, True, 1, 1.0, 0.0, -0.0, "a", "A", "b", [1], [1.0], [True], ["a"], Formula("b")]
READ = parse_expression('{other.a, other.B, other.a == "a", member("a", other.b), size(other.a)}')


def seen(table):
    """Each key's values, and the work that they took."""
    evaluation = Evaluation(Record({}), table)
    values = to_values(evaluation.column(READ), len(table))
    by_key = {key: [repr(values[row]) for row in table.rows_of(key)] for key in table.keys}
    return by_key, round(evaluation.work.left, 6)


def test_a_table_changed_in_place_answers_as_one_built_afresh():
    rng = random.Random(1)
    table, ads = AdTable(), {}
    for _ in range(1500):
        key = rng.choice("pqrstu")
        if rng.random() < 0.3:
            change = {"A": rng.choice(VALUES)}
            table.update(key, change)
            ads[key] = [ad | change for ad in ads.get(key, [])]
        else:
            ads[key] = [
                {name: rng.choice(VALUES) for name in "Ab" if rng.random() < 0.9}
                for _ in range(rng.choice([0, 1, 1, 3]))
            ]
            table.put(key, ads[key])
        fresh = AdTable()
        for key in sorted(ads):
            fresh.put(key, ads[key])
        assert seen(table) == seen(fresh)


def test_values_that_are_gone_are_not_kept_for_ever():
    table = table_of({}, {})
    for number in range(2000):
        table.update("ce0", {"a": f"text {number}"})
        column = table.column("a")
    assert max(len(part.pool.values) for part in column if part.pool) < 100


def test_a_querys_own_column_hides_the_tables_and_is_made_only_if_read():
    overlay = {"A": lambda: numbers(np.array([7.0, np.nan]), integer=True), "b": lambda: 1 / 0}
    table = table_of({"a": 1}, {"a": 2})
    assert repr(over("other.a / 2", table, overlay=overlay)) == "[3, None]"
    assert over("other.a", table) == [1, 2]


def test_an_integer_beyond_64_bits_is_an_error():
    assert over("other.a", table_of({"a": 2**63}, {"a": 1})) == [ERROR, 1]
