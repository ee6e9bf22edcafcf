"""The smallest consumer that shows the machinery: it adds up amounts by key."""

import time
from contextlib import aclosing, asynccontextmanager

import sqlalchemy as sa
from pydantic import BaseModel

from streams.consumer import ConsumerSpec
from streams.deadletters import DEAD_LETTERS
from streams.log.kafka import KafkaLog
from streams.log.protocols import scan_events
from streams.runtime.journal import JOURNAL, SINGLE_WORKER_PARTITIONS
from streams.settings import KafkaSettings
from streams.store.database import upsert
from streams.supervisor import Supervisor
from streams.topic import Event, ProducerBatch, Topic


class Add(Event):
    key: str
    amount: int = 1
    takes_s: float = 0
    again_at_ms: int | None = None


class Total(Event):
    key: str
    version: int
    total: int


class Setup(BaseModel):
    factor: int = 1


ADDS = Topic("adds", Add, ("key",), "", partitioned=True)
TOTALS = Topic("totals", Total, ("key",), "", state=True)
METADATA = sa.MetaData()
SUMS = sa.Table(
    "sums", METADATA, sa.Column("key", sa.Text, primary_key=True), sa.Column("total", sa.BigInteger)
)


class Adder:
    def __init__(self, config, db):
        self.factor = config.factor
        self.sums = dict(db.execute(sa.select(SUMS)).all())

    def apply(self, batch, db):
        adds = batch.events(ADDS)
        if strays := [row for row, add in enumerate(adds) if not batch.owns(add.key)]:
            batch.forward(ADDS, strays, [adds[row].key for row in strays])
        adds = [add for add in adds if batch.owns(add.key)]
        for add in adds:
            assert add.amount != 13, "unlucky"
            time.sleep(add.takes_s)
            self.sums[add.key] = self.sums.get(add.key, 0) + add.amount * self.factor
        keys = sorted({add.key for add in adds})
        totals = [Total(key=key, version=batch.version, total=self.sums[key]) for key in keys]
        upsert(db, SUMS, [{"key": total.key, "total": total.total} for total in totals])
        batch.emit(TOTALS, *totals)
        return max((add.again_at_ms for add in adds if add.again_at_ms), default=None)


ADDER = ConsumerSpec(
    "adder",
    (ADDS,),
    (TOTALS,),
    METADATA,
    Setup,
    f"{__name__}:Adder",
    max_batch=100,
    journal_partition=SINGLE_WORKER_PARTITIONS,
)


class Fixed(dict):
    """Settings that never change."""

    def of(self, spec, last):
        return dict(self)

    async def refresh(self):
        pass


class Toy:
    def __init__(self, log, store):
        self.log = log
        self.store = store
        with store.write("adder") as db:
            METADATA.create_all(db)

    async def prepare(self):
        await self.log.prepare([ADDS, TOTALS, JOURNAL, DEAD_LETTERS])
        return self

    def supervisor(self, factor=1, **options):
        return Supervisor(self.log, self.store, ADDER, Fixed(factor=factor), "test", **options)

    async def add(self, *amounts, key="a"):
        await self.log.publish(ADDS.encode(Add(key=key, amount=amount) for amount in amounts))

    async def send(self, *values, key=b"a", **options):
        await self.log.publish(ProducerBatch(ADDS, [key] * len(values), values, **options))

    async def settle(self, **options):
        while await self.supervisor(**options).catch_up():
            pass
        return self.sums()

    def sums(self):
        with self.store.read("adder") as db:
            return dict(db.execute(sa.select(SUMS)).all())

    async def read(self, topic):
        return [event async for event in scan_events(self.log, topic)]


@asynccontextmanager
async def toy_on(settings, store):
    async with aclosing(KafkaLog(KafkaSettings(**settings))) as log:
        yield await Toy(log, store).prepare()
