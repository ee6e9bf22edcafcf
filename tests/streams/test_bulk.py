from random import Random

import polars as pl
import sqlalchemy as sa

from streams.store import bulk

THINGS = sa.Table(
    "things",
    sa.MetaData(),
    sa.Column("user", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("text", sa.Text),
    sa.Column("real", sa.Double),
    sa.Column("flag", sa.Boolean),
    sa.Column("never", sa.Text),
)
AWKWARD = ["", " ", "NULL", "\\N", "\\.", "\n\\.\n", "\r", "a\r\nb", '"', ",", "%s", "?", "{é😀}"]


def test_awkward_values_are_stored_found_and_deleted_as_they_are(each_store):
    random = Random(1)
    rows = [
        (
            random.choice(AWKWARD),
            2**62 - number,
            random.choice([None, *AWKWARD]),
            random.choice([None, 0.0, 5e-324, 1e300, random.random()]),
            random.choice([None, True, False]),
            None,
        )
        for number in range(2500)
    ]
    frame = bulk.frame_of(rows, list(THINGS.c))
    with each_store.write("usage") as db:
        THINGS.create(db)
        bulk.insert(db, THINGS, frame)
        assert set(bulk.fetch(db, THINGS, frame.select("user", "number")).rows()) == set(rows)
        by_prefix = bulk.fetch(db, THINGS, pl.DataFrame({"user": ["", "absent"]}))
        assert set(by_prefix.rows()) == {row for row in rows if row[0] == ""}
        bulk.delete(db, THINGS, frame[10:])
        assert set(map(tuple, db.execute(sa.select(THINGS)))) == set(rows[:10])
