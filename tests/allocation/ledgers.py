"""The `allocate` consumer behind a few verbs, with the states that a subscriber would hold."""

from pipeline.accounting.events import USAGE
from pipeline.allocation.events import REQUESTS
from pipeline.allocation.queries import HostLoads
from pipeline.app.wiring import ALLOCATE_CONSUMER
from pipeline.health.events import HOST_HEALTH
from pipeline.ranking.events import CE_STATE
from pipeline.site.events import ALLOCATIONS
from pipeline.site.results import as_json
from streams.store.state import ReadCache
from testbed.driver import Driver

GIB = 2**30
TODAY = "2026-09-21"


def cluster(names="n[1-2]", cpu=8, ram="32GiB", **more):
    return {"hosts": [{"names": names, "cpu": cpu, "ram": ram, **more}]}


def hosts_of(allocation):
    return {one.host: one.count for one in allocation.placements}


class Allocator(Driver):
    def __init__(self, store, **settings):
        super().__init__(ALLOCATE_CONSUMER, store, **({"clusters": {"a": cluster()}} | settings))
        self.states = {}
        self._version = 0

    def send(self, inputs=None, **options):
        super().send(inputs, **options)
        self.states |= {event.id: event for event in self.emitted(ALLOCATIONS)}
        return self

    def loads(self):
        cache = ReadCache("allocate", HostLoads, self._settings)
        return as_json(self.query(cache.read, lambda hosts: hosts.loads(None, slice(None))))

    def ask(self, id_, action="allocate", *, after_s=0, **fields):
        self.send({REQUESTS: [{"id": id_, "action": action, **fields}]}, after_s=after_s)
        return self.states[id_]

    def status(self, *ids):
        return [self.states[id_].status for id_ in ids]

    def version(self):
        self._version += 1
        return self._version

    def health(self, host, status="healthy", cluster="a", **fields):
        event = {"cluster": cluster, "host": host, "status": status, "version": self.version()}
        return self.send({HOST_HEALTH: [event | fields]})

    def charge(self, account, amount, *ended, cluster="a", day=TODAY, version=None):
        event = {"kind": "charges", "cluster": cluster, "account": account, "days": {day: amount}}
        event |= {"version": version or self.version(), "ended_allocations": ended}
        return self.send({USAGE: [event]})

    def scheduler(self, hosts, jobs=(), cluster="a"):
        listings = [{"kind": "hosts", "hosts": hosts}, {"kind": "jobs", "jobs": jobs}]
        return self.send({CE_STATE: [one | {"cluster": cluster} for one in listings]})
