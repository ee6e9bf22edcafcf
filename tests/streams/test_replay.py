import io
import json
from dataclasses import replace

import pytest
import sqlalchemy as sa

from streams.clock import now_ms
from streams.deadletters import DEAD_LETTERS
from streams.errors import BadInput, Detached
from streams.log.embedded import EmbeddedLog
from streams.replay.log_export import export_topics
from streams.replay.log_import import Offsets, import_inputs, import_log, read_header
from streams.replay.replayer import Replay
from streams.runtime.journal import JOURNAL, journal_of
from streams.runtime.store_check import lag
from streams.supervisor import Supervisor
from streams.topic import Topic
from tests.streams.toy import ADDER, ADDS, SUMS, TOTALS, Add, Adder, Fixed, Total, Toy

TOPICS = [ADDS, TOTALS, JOURNAL, DEAD_LETTERS]


@pytest.fixture
async def history(toy):
    await toy.add(1, 2)
    await toy.send(b"two\nlines", b' {"key" : "b"}\r', key=b"b")
    await toy.settle()
    await toy.add(4)
    assert await toy.settle(factor=10) == {"a": 43, "b": 1}
    return toy


async def verify(toy, scratch, code="test"):
    return await Replay(toy.log, scratch.store, ADDER, code).verify(toy.store)


async def test_verify_holds_across_a_change_of_settings_and_publishes_nothing(history, beside):
    before = [await history.log.bounds(topic) for topic in TOPICS]
    report = await verify(history, beside())
    assert (report.difference, report.events) == (None, 5)
    assert [await history.log.bounds(topic) for topic in TOPICS] == before


async def test_verify_shows_the_row_that_was_altered(history, beside):
    with history.store.write("adder") as db:
        db.execute(sa.update(SUMS).where(SUMS.c.key == "b").values(total=2))
    found = (await verify(history, beside())).difference
    assert (found.where, found.recorded["total"], found.replayed["total"]) == ("table sums", 2, 1)


async def test_verify_shows_the_output_that_new_code_changes(history, beside, monkeypatch):
    monkeypatch.setattr(Adder, "factor", property(lambda _: 2, lambda *_: None), raising=False)
    report = await verify(history, beside(), code="newer")
    assert "on totals" in report.difference.where
    assert (report.difference.damaged, report.codes) == (False, {"test"})


async def test_a_store_of_the_past_can_be_read_but_never_goes_live(toy, beside):
    await toy.add(1)
    await toy.settle()
    then_ms = now_ms()
    await toy.add(1)
    await toy.settle()
    past = beside()
    replay = Replay(toy.log, past.store, ADDER, "test", then_ms)
    replay.mark("the past")
    await replay.rebuild()
    with pytest.raises(Detached, match="the past"):
        await past.settle()
    assert past.sums() == {"a": 1}


async def exported(toy):
    file = io.BytesIO()
    await export_topics(toy.log, TOPICS, file)
    file.seek(0)
    return file


@pytest.fixture
async def empty(tmp_path, beside):
    log = EmbeddedLog(tmp_path / "target")
    yield Toy(log, beside().store)
    await log.aclose()


async def test_a_moved_log_restores_and_verifies(history, empty, beside):
    file = await exported(history)
    await import_log(empty.log, file, read_header(file), TOPICS)
    assert await empty.settle(factor=10) == {"a": 43, "b": 1}
    assert (await verify(empty, beside())).difference is None


async def test_an_export_cut_short_moves_nothing(history, empty):
    file = io.BytesIO(b"".join((await exported(history)).readlines()[:-1]))
    with pytest.raises(BadInput, match="cut short"):
        await import_log(empty.log, file, read_header(file), TOPICS)
    assert not any(await empty.log.bounds(ADDS))


async def test_inputs_can_be_played_again_at_their_recorded_pace(history, empty):
    async def spread_ms(toy):
        lines = (await exported(toy)).readlines()[1:-1]
        stamps = [
            int(x.split(b'"stamp_ms":')[1].split(b",")[0]) for x in lines if b'"adds"' in x[:20]
        ]
        return stamps[-1] - stamps[0]

    file = await exported(history)
    read_header(file)
    began_ms = now_ms()
    assert await import_inputs(empty.log, file, [ADDS], speed=1) == {"adds": 5}
    assert now_ms() - began_ms >= await spread_ms(history) - 1
    assert await empty.settle() == {"a": 7, "b": 1}


def test_offsets_close_their_gaps_and_expired_ones_fall_below_zero():
    offsets = Offsets(start=10)
    for old in (10, 11, 14, 15, 20):
        offsets.add(old)
    assert [offsets[old] for old in (7, 10, 12, 13, 14, 16, 20, 21, 25)] == [
        -3,
        0,
        2,
        2,
        2,
        4,
        4,
        5,
        5,
    ]


async def test_a_site_takes_any_number_of_further_consumers_and_they_move_with_it(history, empty):
    """On Kafka the shared journal exists already, with its partitions fixed."""
    await history.settle(factor=10)
    counts = Topic("counts", Add, ("key",), "")
    counter = replace(
        ADDER, logic=f"{__name__}:Counter", tables=sa.MetaData(), journal_partition=None
    )
    further = [
        replace(counter, name=name, inputs=inputs)
        for name, inputs in [("wide", (ADDS,)), *((name, (counts,)) for name in "abcde")]
    ]
    topics = [*TOPICS, counts, *map(journal_of, further)]
    await history.log.prepare(topics)
    await history.log.publish(counts.encode([Add(key="a")]))
    for spec in further:
        assert await Supervisor(history.log, history.store, spec, Fixed(), "test").catch_up()
    file = io.BytesIO()
    await export_topics(history.log, topics, file)
    file.seek(0)
    await import_log(empty.log, file, read_header(file), topics)
    for spec in further:
        await Replay(empty.log, empty.store, spec, "test").restore()
        ours, moved = [await lag(toy.log, toy.store, spec) for toy in (history, empty)]
        assert [one.progress.batch for one in moved] == [one.progress.batch for one in ours]
        assert not any(one.unread for one in moved)


class Counter:
    def __init__(self, config, db):
        pass

    def apply(self, batch, db):
        batch.emit(TOTALS, Total(key="all", version=batch.version, total=len(batch.inputs)))


@pytest.mark.parametrize(("topics", "whole"), [(14, True), (13, False)])
def test_an_export_of_the_first_release_is_whole_if_it_has_all_of_that_releases_topics(
    topics, whole
):
    header = {"gridtide_log": 1, "width": 4, "starts": {str(n): [0] for n in range(topics)}}
    assert read_header(io.BytesIO(json.dumps(header).encode())).whole is whole
