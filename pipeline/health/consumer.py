"""The `health` consumer: fabric changes, counters and network tests in; health and alerts out."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial
from itertools import groupby

import sqlalchemy as sa

from pipeline.fabric.counters.store import CounterStore
from pipeline.fabric.events import CHANGES
from pipeline.health import tables
from pipeline.health.change_list import ChangeList, redate_changes
from pipeline.health.conditions import Conditions
from pipeline.health.drawing import layout_of
from pipeline.health.events import HOST_HEALTH, HostHealth
from pipeline.health.evidence import Evidence, weigh
from pipeline.health.fabrics import StoredFabric, stored_fabrics
from pipeline.health.faults import Condition, FaultHistory
from pipeline.health.host_table import HealthTable
from pipeline.health.settings import HealthConfig
from pipeline.nettest.watch import NetworkWatch
from pipeline.site.alerts import AlertTable
from pipeline.site.aliases import Aliases, Host
from streams.consumer import Batch
from streams.store.database import upsert

WORK_PER_BATCH = 200_000
"""About how many hosts and ports one batch may assess before it takes looks together."""


class HealthConsumer:
    """What it publishes is a function of its tables, so looking at a host again is harmless.

    It looks at those that a batch touched; and at all after a load, or after batches whose
    decisions it took as recorded.
    """

    def __init__(self, site: HealthConfig, db: sa.Connection) -> None:
        self._settings = settings = site.health
        self._aliases = aliases = Aliases(site)
        self._counters = CounterStore(settings.port_errors, db)
        self._watch = NetworkWatch(
            site,
            db,
            lambda cluster, name: aliases.resolve(name, cluster),
            self._switches,
            settings.slow_factor,
        )
        self._health = HealthTable(db)
        self._alerts = AlertTable(tables.ALERT_ROWS, db)
        self._intervals = FaultHistory(tables.FABRIC_INTERVALS, db)
        self._measured_intervals = FaultHistory(tables.MEASURED_INTERVALS, db)
        self._evidence = Evidence()
        self._fabrics: dict[str, Conditions] = {}
        self._conditions: dict[Host, dict[tuple[str, str], Condition]] = defaultdict(dict)
        self._loaded = False
        self._review_all = True
        self._stale: set[Host] = set()
        self._reshaped: set[str] = set()

    def apply(self, batch: Batch, db: sa.Connection) -> int | None:
        if (after_ms := batch.trusted.misdated_after_ms) is not None:
            self._redate(after_ms, batch.trusted.now_ms, db)
        if not self._loaded:
            self._load(batch, db)
        recabled = self._take_changes(batch, db)
        errors = self._counters.apply(batch, db)
        blamed = self._watch.slow_hosts, self._watch.slow_paths
        tested = self._watch.apply(batch, db, moved=bool(self._reshaped))
        self._review_all |= tested is None
        self._stale.update(tested or ())
        reblamed = blamed != (self._watch.slow_hosts, self._watch.slow_paths)
        if faults_moved := self._review_all or recabled or errors or reblamed:
            self._weigh_evidence(batch, db)
        self._save_layouts(db)

        recorded = batch.recorded(HOST_HEALTH)
        self._health.publish(self._updates(batch) if recorded is None else recorded, batch, db)
        if faults_moved or recorded is not None:
            faults = [f for fabric in self._fabrics.values() for f in fabric.faults.values()]
            faults += [fault for fault, _ in self._evidence.intervals.values()]
            self._alerts.update((fault.cause for fault in faults), batch, db)
        self._stale, self._review_all = set(), recorded is not None
        due = self._counters.due_ms, self._watch.deadline_ms, batch.trusted.due_ms
        return min(filter(None, due), default=None)

    def _redate(self, after_ms: int, now_ms: int, db: sa.Connection) -> None:
        redate_changes(after_ms, now_ms, db)
        self._intervals.redate(after_ms, now_ms, db)
        self._measured_intervals.redate(after_ms, now_ms, db)
        self._review_all = True

    def _load(self, batch: Batch, db: sa.Connection) -> None:
        for name in stored_fabrics(db):
            self._settle(self._fabric(name, db), batch.trusted.now_ms)
        holding = {id_ for fabric in self._fabrics.values() for id_ in fabric.faults}
        self._intervals.note(
            dict.fromkeys(self._intervals.open.keys() - holding), batch.trusted.now_ms
        )
        if not batch.reconfigured:
            self._reshaped.clear()
        self._loaded = True

    def _fabric(self, name: str, db: sa.Connection) -> Conditions:
        if name not in self._fabrics:
            owners = cache(partial(self._aliases.on_fabric, name))
            stored = StoredFabric(name, db)
            self._fabrics[name] = Conditions(stored, owners, self._settings.uplink_loss)
        return self._fabrics[name]

    def _take_changes(self, batch: Batch, db: sa.Connection) -> bool:
        """Settle after each observation: a fault may begin and end within one batch.

        One small record can touch every host, so the second half of the batch's allowance of
        work is spread over its records, and a look that finds it spent waits for the next.
        """
        records = batch.events(CHANGES)
        encoded = enumerate(zip(records, CHANGES.encode(records).values, strict=True))
        listed, work = ChangeList(batch, db), 0
        unsettled: dict[str, int] = {}
        for (name, _), observed in groupby(encoded, lambda e: (e[1][0].fabric, e[1][0].at_ms)):
            fabric = self._fabric(name, db)
            slow_ms = self._counters.clocks.slow_ms(name)
            for place, (record, value) in observed:
                unsettled[name] = at_ms = listed.time_of(record, fabric.stored, slow_ms)
                if fabric.take(record, value):
                    listed.add(record, value, place, at_ms)
            if batch.rules < 2 or work <= WORK_PER_BATCH * (1 + place / len(records)) / 2:
                self._settle(fabric, unsettled.pop(name))
                work += fabric.work
        for name, at_ms in unsettled.items():
            self._settle(self._fabrics[name], at_ms)
        for name in sorted({record.fabric for record in records}):
            self._fabrics[name].stored.save(db)
        listed.save()
        self._intervals.save(db)
        return bool(records)

    def _settle(self, fabric: Conditions, at_ms: int) -> None:
        tree = fabric.tree
        changed, intervals = fabric.settle()
        if fabric.tree is not tree:
            self._reshaped.add(fabric.stored.name)
        self._intervals.note(intervals, at_ms)
        for name in changed:
            for host in fabric.owners(name):
                self._stale.add(host)
                self._conditions[host].pop((fabric.stored.name, name), None)
                if name in fabric.hosts:
                    self._conditions[host][fabric.stored.name, name] = fabric.hosts[name]

    def _conditions_of(self, host: Host) -> list[Condition]:
        return [condition for _, condition in sorted(self._conditions.get(host, {}).items())]

    def _switches(self, cluster: str, host: str) -> tuple[str, ...]:
        return next((c.switches for c in self._conditions_of((cluster, host)) if c.switches), ())

    def _weigh_evidence(self, batch: Batch, db: sa.Connection) -> None:
        def faulty(host: Host) -> bool:
            return any(c.faults and c.status != "healthy" for c in self._conditions_of(host))

        old, new = self._evidence, weigh(self._counters.faults, self._watch, self._fabrics, faulty)
        self._evidence = new
        self._stale.update(old.reasons, new.reasons)
        history = self._measured_intervals
        history.note({**dict.fromkeys(history.open), **new.intervals}, batch.trusted.now_ms)
        history.save(db)

    def _save_layouts(self, db: sa.Connection) -> None:
        fabrics = (self._fabrics[name] for name in sorted(self._reshaped))
        rows = [
            {"fabric": fabric.stored.name, "layout": layout_of(fabric.tree, fabric.owners)}
            for fabric in fabrics
            if fabric.tree and fabric.stored.topology.nodes
        ]
        upsert(db, tables.LAYOUTS, rows)
        self._reshaped = set()

    def _updates(self, batch: Batch) -> Iterable[HostHealth]:
        hosts = self._stale
        if self._review_all:
            hosts = {*hosts, *self._conditions, *self._health.published, *self._watch.measured()}
        for host in sorted(hosts):
            symptoms = self._evidence.reasons.get(host, ())
            measurement = self._watch.measurement(host)
            conditions = self._conditions_of(host)
            if update := self._health.update_for(host, conditions, symptoms, measurement):
                yield HostHealth(**update, version=batch.version)
