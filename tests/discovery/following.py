"""Follow a running site's topics from a test."""

import asyncio
import time
from contextlib import contextmanager

from pipeline.fabric.events import CHANGES, announced, describe
from streams.log.protocols import scan_events
from testbed.services.servers import wait_for

SETTLE_S = 1.0
"""Several polls and sweeps of a brisk collector: time for an event that should not come."""
BRISK = {"hint_every": 0.1, "sweep_every": 0.3, "rediscover_every": 0.7}
HINTS_ONLY = {"hint_every": 0.1, "sweep_every": "1h", "rediscover_every": "1h"}


def events(site, topic):
    async def read():
        async with site.open() as app:
            return [event async for event in scan_events(app.log, topic)]

    return asyncio.run(read())


class Follower:
    def __init__(self, site):
        self._site = site
        self._seen = len(announced(events(site, CHANGES)))

    def _news(self):
        return announced(events(self._site, CHANGES))[self._seen :]

    def expect(self, *expected):
        """The next changes are these lines, in any order, and no more follow. Returns them."""
        wait_for(lambda: len(self._news()) >= len(expected), expected)
        time.sleep(SETTLE_S)
        news = self._news()
        self._seen += len(news)
        assert sorted(f"{one.kind} {describe(one)}" for one in news) == sorted(expected)
        return news


@contextmanager
def collecting(site, collector, roles="sources"):
    site.configure(fabric={"discovery": collector})
    follower = Follower(site)
    with site.running("--only", roles) as process:
        wait_for(lambda: events(site, CHANGES), "the first discovery")
        yield follower
    assert process.returncode == 0
