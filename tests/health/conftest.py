from contextlib import closing

import pytest

from pipeline.app.migrations import MIGRATIONS
from streams.settings import StoreSettings
from streams.store.database import Store


@pytest.fixture
def spare_store(tmp_path):
    with closing(Store(tmp_path / "spare", StoreSettings(), MIGRATIONS)) as store:
        yield store
