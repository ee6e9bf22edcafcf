"""The `rank` consumer on a real store, with short ways to say events and to ask for rankings."""

import io

from pipeline.accounting.events import USAGE
from pipeline.app.wiring import RANK_CONSUMER
from pipeline.health.events import HOST_HEALTH
from pipeline.ingest.reading import take_in
from pipeline.ingest.uploads import Upload
from pipeline.ranking.events import CE_STATE, RANKINGS
from pipeline.ranking.formats import FORMATS
from pipeline.ranking.jdl.parser import jobs_of
from pipeline.ranking.ranker import Ranker
from pipeline.site.clusters import SiteConfig
from pipeline.site.events import ALLOCATIONS
from pipeline.site.results import as_json
from streams.deadletters import DEAD_LETTERS
from streams.store.state import ReadCache
from testbed.driver import Driver


def cluster(names="n[1-4]", **more):
    return {"hosts": [{"names": names, "cpu": 8, "ram": "16GiB"}], **more}


def hosts(*reports, cluster="alpha", **more):
    listed = [{"cpus": 8, "ram_bytes": 2**34} | report for report in reports]
    return {"kind": "hosts", "cluster": cluster, "hosts": listed, **more}


def jobs(*listed, cluster="alpha", **more):
    return {"kind": "jobs", "cluster": cluster, "jobs": list(listed), **more}


def finished(at_ms, waits_s, *, version=1, queue=None, cpus=1, state="completed"):
    count = len(waits_s)
    return {
        "kind": "finished",
        "version": version,
        "cluster": "alpha",
        "queue": queue,
        "submitted_ms": [at_ms - 1000 * wait_s for wait_s in waits_s],
        "started_ms": [at_ms] * count,
        "ended_ms": [at_ms] * count,
        "cpus": [cpus] * count,
        "requested_wall_s": [3600] * count,
        "state": [state] * count,
    }


class Rig(Driver):
    def __init__(self, store, **settings):
        super().__init__(RANK_CONSUMER, store, **settings)
        self.ranker = ReadCache("rank", Ranker, {})

    def report(self, *events, **options):
        return self.send({CE_STATE: events}, **options)

    def account(self, *events):
        return self.send({USAGE: events})

    def health(self, host, status, version=1, **more):
        event = {"cluster": "alpha", "host": host, "version": version, "status": status}
        return self.send({HOST_HEALTH: [event | more]})

    def allocation(self, id_, status="placed", version=1, **more):
        event = {"id": id_, "version": version, "status": status, "ce": "alpha", "cluster": "alpha"}
        times = {"at_ms": self.now_ms, "placed_ms": self.now_ms}
        return self.send({ALLOCATIONS: [event | times | {"count": 1, "cpu": 8} | more]})

    def rows(self, jdl=None, vo=None, *, reasons=True, ranker=None):
        asked = self.now_ms, reasons, slice(None), None
        read = (ranker or self.ranker).read
        return as_json(self.query(read, lambda kept: kept.rank(jobs_of(jdl, vo), *asked)))

    def ranks(self, jdl=None, vo=None):
        return {row["ce"]: row["rank"] for row in self.rows(jdl, vo, reasons=False)}

    def row(self, ce="alpha", jdl=None):
        return next(row for row in self.rows(jdl) if row["ce"] == ce)

    def published(self):
        return {r.profile: [(m.ce, m.rank) for m in r.matches] for r in self.emitted(RANKINGS)}

    async def load(self, text, cluster=None):
        """Read a file's text and apply it. Return what was rejected, as "line: reason"."""
        events, rejected = await read(text, cluster)
        self.report(*events)
        assert not self.emitted(DEAD_LETTERS)
        return rejected


async def read(text, cluster=None):
    data = text if isinstance(text, bytes) else text.encode()
    upload = Upload("file", io.BytesIO(data), SiteConfig(), None, cluster)
    letters = []
    batches = [batch async for batch in take_in(upload, FORMATS, None, letters.append)]
    events = [CE_STATE.decode(v) for p in batches if p.topic is CE_STATE for v in p.values]
    return events, [
        f"{one.origin.removeprefix('file').strip(':')}: {one.reason}" for one in letters
    ]
