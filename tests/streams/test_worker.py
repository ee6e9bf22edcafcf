"""What the worker loop promises, on both logs and both stores."""

import asyncio
from contextlib import aclosing, closing
from unittest import mock

import pytest

from pipeline.app.migrations import MIGRATIONS
from streams.clock import DAY_MS, now_ms
from streams.deadletters import DEAD_LETTERS
from streams.errors import Damaged, Unreachable
from streams.log.embedded import EmbeddedLog
from streams.log.protocols import partition_of, scan
from streams.replay.replayer import Replay
from streams.runtime.batches import MOST_SET_ASIDE
from streams.runtime.journal import JOURNAL, entries
from streams.runtime.task import BatchInput, Stale, Task
from streams.settings import StoreSettings
from streams.store.database import Store
from streams.topic import ProducerBatch
from tests.streams.toy import ADDER, ADDS, TOTALS, Add, Toy

HOME = partition_of(b"a", 4)


async def journal(toy):
    partition = ADDER.journal_partition + HOME
    held = (await toy.log.bounds(JOURNAL))[partition]
    return [entry async for entry in entries(toy.log, (JOURNAL, partition), 0, held)]


async def test_each_event_counts_once_across_batches_and_restarts(toy):
    await toy.add(*[1] * 250)
    assert await toy.settle() == {"a": 250}
    await toy.add(5)
    assert await toy.settle() == {"a": 255}
    totals = await toy.read(TOTALS)
    assert [(t.version, t.total) for t in totals] == [(1, 100), (2, 200), (3, 250), (4, 255)]


async def test_a_bad_event_becomes_a_dead_letter_and_its_neighbours_go_on(toy):
    await toy.send(b'{"key": "a"}', b"\xff not json", b'{"amount": 2}', b'{"key": "a"}')
    assert await toy.settle() == {"a": 2}
    first, second = await toy.read(DEAD_LETTERS)
    assert (first.origin, first.raw()) == (f"adds/{HOME}@1", b"\xff not json")
    assert second.reason == "key: Field required"


async def test_an_event_that_breaks_the_consumer_is_set_aside_alone(toy, beside):
    await toy.add(1, 2, 3, 13, 4, 5, 6)
    assert await toy.settle() == {"a": 21}
    [letter] = await toy.read(DEAD_LETTERS)
    assert "unlucky" in letter.reason
    assert await beside().settle() == {"a": 21}


@pytest.mark.parametrize("failing", [JOURNAL, TOTALS], ids=lambda topic: topic.name)
async def test_the_next_worker_publishes_what_a_failed_one_committed(toy, monkeypatch, failing):
    await toy.settle()
    await toy.add(7)
    publish = toy.log.publish

    async def break_down(*batches):
        if any(batch.topic is failing for batch in batches):
            raise Unreachable("away")
        await publish(*batches)

    with monkeypatch.context() as patch, pytest.raises(Unreachable):
        patch.setattr(toy.log, "publish", break_down)
        await toy.settle()
    assert (toy.sums(), await toy.read(TOTALS)) == ({"a": 7}, [])
    assert await toy.settle() == {"a": 7}
    assert [total.total for total in await toy.read(TOTALS)] == [7]


async def test_a_stale_worker_changes_nothing(toy):
    for _ in range(2):  # before the first batch, and after it
        stale = Task(ADDER, HOME, 4, toy.store, "test")
        stale.load()
        await toy.add(1)
        before = await toy.settle()
        with pytest.raises(Stale):
            stale.step(BatchInput({}, {}, now_ms(), True, {"factor": 1}))
        assert toy.sums() == before


async def test_an_event_on_the_wrong_partition_is_applied_once_even_if_forwarded_twice(toy):
    await toy.send(b'{"key": "a", "amount": 3}', key=b"", partition=(HOME + 1) % 4)
    assert await toy.settle() == {"a": 3}
    [copy] = [records async for records in scan(toy.log, ADDS, partition=HOME)]
    await toy.log.publish(ProducerBatch(ADDS, copy.keys, copy.values, copy.ids))
    assert await toy.settle() == {"a": 3}


async def test_settings_are_journalled_only_when_they_change(toy):
    for factor in (1, 1, 10):
        await toy.add(1)
        await toy.settle(factor=factor)
    assert [entry.settings for entry in await journal(toy)] == [{"factor": 1}, None, {"factor": 10}]


async def test_a_deadline_gives_one_empty_batch(toy):
    serving = asyncio.create_task(toy.supervisor().serve({}))
    due_ms = now_ms() + 500
    await toy.log.publish(ADDS.encode([Add(key="a", again_at_ms=due_ms)]))
    async with asyncio.timeout(60):
        while [bool(entry.inputs) for entry in await journal(toy)][-2:] != [True, False]:
            await asyncio.sleep(0.05)
    serving.cancel()
    await asyncio.wait([serving])
    assert (await journal(toy))[-1].at_ms >= due_ms


async def test_a_lost_store_catches_up_with_the_settings_of_the_time(toy, beside):
    for factor in (1, 10):
        await toy.add(2)
        await toy.settle(factor=factor)
    await toy.add(3)
    assert await beside().settle(factor=10) == {"a": 52}
    assert {(t.version, t.total) for t in await toy.read(TOTALS)} == {(1, 2), (2, 22), (3, 52)}
    assert await toy.settle(factor=10) == {"a": 52}  # now the first store is the old backup


async def test_a_store_of_another_log_is_refused(toy, tmp_path):
    await toy.add(1)
    await toy.settle()
    toy.log = EmbeddedLog(tmp_path / "elsewhere")
    with pytest.raises(Damaged, match="ahead of the journal"):
        await toy.settle()
    await toy.log.aclose()


async def test_many_failures_in_a_row_stop_the_consumer_until_that_is_accepted(toy):
    await toy.add(*[13] * MOST_SET_ASIDE, 1, *[13] * (MOST_SET_ASIDE + 5), 1)
    for _ in range(2):
        with pytest.raises(Damaged, match=r"in a row failed.*unlucky"):
            await toy.settle()
        assert len(await toy.read(DEAD_LETTERS)) == 2 * MOST_SET_ASIDE
    assert await toy.settle(skip_lost=True) == {"a": 2}


async def test_an_event_that_the_store_refuses_is_no_dead_letter(toy):
    with toy.store.write("adder") as db:
        db.exec_driver_sql("CREATE UNIQUE INDEX added_by_hand ON sums (total)")
    for key in "ab":
        await toy.add(1, key=key)
    with pytest.raises(Damaged, match="wait in the log"):
        await toy.settle()
    with toy.store.write("adder") as db:
        db.exec_driver_sql("DROP INDEX added_by_hand")
    assert (await toy.settle(), await toy.read(DEAD_LETTERS)) == ({"a": 1, "b": 1}, [])


async def test_a_batch_that_outlasts_postgresqls_time_out_is_split(postgres, tmp_path):
    settings = StoreSettings(url=postgres.new_database(), transaction_timeout_s=0.3)
    with closing(Store(tmp_path, settings, MIGRATIONS)) as store:
        async with aclosing(EmbeddedLog(tmp_path)) as log:
            toy = await Toy(log, store).prepare()
            await log.publish(ADDS.encode(Add(key="a", takes_s=s) for s in (0.1, 0.1, 0.1, 0.4)))
            assert (await toy.settle(), await toy.read(DEAD_LETTERS)) == ({"a": 4}, [])


async def test_time_follows_a_clock_that_is_set_back_and_so_does_a_replay(toy, beside):
    now = now_ms()
    for amount, at_ms in enumerate([0, 365 * DAY_MS, 1000, 500, 2000, -365 * DAY_MS, 3000]):
        await toy.add(10**amount)
        with mock.patch("streams.worker.now_ms", return_value=now + at_ms):
            await toy.settle()
    times = [entry.at_ms - now for entry in await journal(toy)]
    assert times == [0, 365 * DAY_MS, 1000, 1000, 2000, -365 * DAY_MS, 3000]
    past = beside()
    await Replay(toy.log, past.store, ADDER, "test", now + 1500).rebuild()
    assert past.sums() == {"a": 1111}
