from contextlib import ExitStack, closing
from itertools import count

import pytest
from aiokafka.admin import AIOKafkaAdminClient

from pipeline.app.migrations import MIGRATIONS
from streams.log.embedded import EmbeddedLog
from streams.settings import StoreSettings
from streams.store.database import Store
from tests.streams.toy import Toy


@pytest.fixture
async def toy(log, request):
    """On the embedded log with SQLite, and on Kafka with PostgreSQL."""
    if isinstance(log, EmbeddedLog):
        yield await Toy(log, request.getfixturevalue("store")).prepare()
        return
    settings = StoreSettings(url=request.getfixturevalue("postgres").new_database())
    with closing(Store(request.getfixturevalue("tmp_path"), settings, MIGRATIONS)) as store:
        yield await Toy(log, store).prepare()


@pytest.fixture
async def admin(kafka):
    client = AIOKafkaAdminClient(bootstrap_servers=kafka.address)
    await client.start()
    yield client
    await client.close()


@pytest.fixture
def beside(toy, tmp_path):
    """Makes the same toy with a new, empty store."""
    folders = (tmp_path / f"other-{number}" for number in count())
    with ExitStack() as stores:

        def make():
            store = Store(next(folders), StoreSettings(), MIGRATIONS)
            return Toy(toy.log, stores.enter_context(closing(store)))

        yield make
