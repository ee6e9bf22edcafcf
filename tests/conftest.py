import uuid
from contextlib import aclosing, closing

import pytest
from hypothesis import settings

from pipeline.app.migrations import MIGRATIONS
from streams.log.embedded import EmbeddedLog
from streams.log.kafka import KafkaLog
from streams.settings import KafkaSettings, StoreSettings
from streams.store.database import Store
from testbed.services import servers
from testbed.services.kafka import Kafka
from testbed.services.postgres import Postgres
from testbed.services.slurm import slurm  # noqa: F401 (a fixture)
from testbed.serving import serve
from testbed.sites import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-servers", action="store_true", help="skip the tests that need one")


def pytest_configure(config):
    servers.wanted = not config.getoption("--no-servers")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    broker = Kafka(tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.stop()


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture
def kafka_settings(kafka):
    return {"bootstrap_servers": kafka.address, "topic_prefix": f"t{uuid.uuid4().hex[:8]}."}


@pytest.fixture(params=["embedded", "kafka"])
async def log(request, tmp_path):
    """Each log in turn, without topics."""
    if request.param == "kafka":
        log = KafkaLog(KafkaSettings(**request.getfixturevalue("kafka_settings")))
    else:
        log = EmbeddedLog(tmp_path / "log")
    async with aclosing(log):
        yield log


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "store", StoreSettings(), MIGRATIONS)) as store:
        yield store


@pytest.fixture(params=["sqlite", "postgresql"])
def each_store(request, tmp_path):
    on_postgresql = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgresql else None
    with closing(Store(tmp_path / "store", StoreSettings(url=url), MIGRATIONS)) as store:
        yield store


@pytest.fixture
def site(tmp_path):
    """On the embedded log and SQLite."""
    return Site(tmp_path, in_process=True)


@pytest.fixture
def kafka_site(tmp_path, kafka_settings, postgres):
    store = {"url": postgres.new_database()}
    return Site(tmp_path, in_process=True, kafka=kafka_settings, store=store)


@pytest.fixture(params=["site", "kafka_site"])
def each_site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def serving():
    """`with serving(site) as client`: `gridtide run` on a site of four hosts."""
    return serve
