"""The `health` consumer over a synthetic fabric."""

from itertools import permutations

import sqlalchemy as sa

from pipeline.app.wiring import HEALTH_CONSUMER
from pipeline.fabric.events import CHANGES
from pipeline.fabric.tracker import Tracker
from pipeline.health import queries
from pipeline.health.tables import ALERT_ROWS, METADATA
from pipeline.nettest.events import SAMPLES
from pipeline.site.alerts import stored_alerts
from pipeline.site.clusters import SiteConfig
from pipeline.site.results import as_json
from testbed.driver import Driver
from testbed.fat_tree import FatTree


class Rig(FatTree):
    """A synthetic fabric, called `ib`, under the consumer."""

    def __init__(self, store, hosts=12, rails=1, radix=8, narrow=(), **settings):
        super().__init__(hosts, rails, radix)
        for adapter in narrow:
            self.narrow(adapter, 1, "1xQDR")
        self.driver = Driver(HEALTH_CONSUMER, store, **settings)
        self.tracker = Tracker("ib")
        self.look()

    def look(self):
        return self.driver.send({CHANGES: self.tracker.observe(self.observation())})

    def accept(self, *hosts):
        return self.driver.send({CHANGES: self.tracker.accept(self.at_s * 1000, hosts or None)})

    def report(self, kind, host, guid, port=1):
        event = {"fabric": "ib", "at_ms": self.driver.now_ms, "kind": kind, "device": "mlx5_0"}
        self.driver.send({CHANGES: [event | {"host": host, "guid": guid, "port": port}]}, after_s=1)

    def probe(self, slow=None, jitter=1.0):
        names = [f"n{number:04}" for number in range(1, 9)]
        samples = [
            {"source": a, "target": b, "cluster": "ib", "at_ms": self.driver.now_ms + 60_000}
            | {"rtt_us": (20 if slow in (a, b) else 2) * jitter}
            for a, b in permutations(names, 2)
        ]
        return self.driver.send({SAMPLES: samples}, after_s=60)

    @property
    def hosts(self):
        return {row["host"]: row for row in self.published()}

    def published(self):
        everyone = SiteConfig(), None, (), (), slice(None)
        return as_json(self.driver.query(queries.host_health, *everyone))

    @property
    def unwell(self):
        rows = self.hosts.items()
        return {h: (r["status"], r["capacity"]) for h, r in rows if r["status"] != "healthy"}

    @property
    def alerts(self):
        rows = self.driver.query(stored_alerts, ALERT_ROWS, "firing", None)
        return sorted((row.kind, row.summary) for row in rows)


def tables(driver):
    def read(db):
        return {t.name: sorted(map(repr, db.execute(sa.select(t)))) for t in METADATA.sorted_tables}

    return driver.query(read)
