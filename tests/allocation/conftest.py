from functools import partial

import pytest

from tests.allocation.ledgers import Allocator


@pytest.fixture
def allocator(store):
    """Call it with settings. By default the site is one cluster of two hosts with 8 cores."""
    return partial(Allocator, store)
