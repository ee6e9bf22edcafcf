import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from streams.store.state import KeyedState

TABLE = sa.Table(
    "things",
    sa.MetaData(),
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("value", sa.Integer),
)
steps = st.tuples(st.sampled_from(["put", "remove", "save"]), st.integers(0, 3), st.integers(-2, 5))


@given(st.lists(steps))
def test_the_table_holds_all_that_was_put_and_memory_what_is_kept(steps):
    engine = sa.create_engine("sqlite://")
    with engine.begin() as db:
        TABLE.create(db)
        db.execute(sa.insert(TABLE), {"owner": "other", "key": 1, "value": 9})
        state, expected = KeyedState(TABLE, keep=lambda value: value >= 0), {}
        for step, key, value in [*steps, ("save", 0, 0)]:
            if step == "put":
                state.put(key, expected.update({key: value}) or value)
            elif step == "remove" and key in state:
                state.remove(key)
                del expected[key]
            elif step == "save":
                state.save(db, lambda value: {"value": value}, owner="us")
                ours = {("us", *pair) for pair in expected.items()}
                assert set(db.execute(sa.select(TABLE))) == ours | {("other", 1, 9)}
            assert state == {key: value for key, value in expected.items() if value >= 0}
    engine.dispose()
