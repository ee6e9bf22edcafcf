"""The consumer's copy of a fabric: its topology, and what its hosts say of their own ports."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from pipeline.fabric import events
from pipeline.fabric.parts import Port
from pipeline.fabric.topology import Topology
from pipeline.health.tables import LOCAL_PORTS, RECORDS
from streams.store.state import KeyedState


class LocalPort(NamedTuple):
    host: str
    device: str | None
    up: bool


class StoredFabric:
    def __init__(self, name: str, db: sa.Connection) -> None:
        self.name = name
        self.topology = Topology()
        self._number = self._checkpoint_start = 0
        self._obsolete_before: int | None = None
        self._records = KeyedState[int, bytes](RECORDS, keep=lambda event: False)
        stored = sa.select(RECORDS).where(RECORDS.c.fabric == name).order_by(RECORDS.c.number)
        for _, number, event in db.execute(stored):
            self._fold(number, events.CHANGES.decode(event))
        self._obsolete_before = None
        reports = db.execute(sa.select(LOCAL_PORTS).where(LOCAL_PORTS.c.fabric == name))
        ports = ((Port(guid, number), LocalPort(*report)) for _, guid, number, *report in reports)
        self.local = KeyedState(LOCAL_PORTS, ports)
        self._ports_of: dict[str, set[Port]] = defaultdict(set)
        for port in self.local:
            self._ports_of[port.guid].add(port)

    def local_ports(self, guid: str) -> Collection[Port]:
        return self._ports_of.get(guid, ())

    def take(self, record: events.FabricRecord, encoded: bytes) -> Collection[Port]:
        """Apply a record. Return the ports whose reports it ends."""
        self._fold(self._number + 1, record)
        self._records.put(self._number, encoded)
        ports: Collection[Port] = ()
        if isinstance(record, events.NodeChange) and record.kind == "node_removed":
            ports = list(self.local_ports(record.guid))
        elif isinstance(record, events.LinkChange) and record.kind in ("link_up", "link_moved"):
            for port in events.ends_of(record.a, record.b):
                if port in self.local:
                    self._set(port, self.local[port]._replace(up=True))
        elif isinstance(record, events.LinkChange) and record.kind == "link_removed":
            ports = [port for port in events.ends_of(record.a, record.b) if port in self.local]
        for port in ports:
            self.local.remove(port)
            self._ports_of[port.guid].discard(port)
        return ports

    def report(self, change: events.PortChange) -> bool:
        """Take a host's word on its port, and say whether the port rose or fell.

        A port that has never been up is a spare, and no fault.
        """
        port, up = Port(change.guid, change.port), change.kind == "port_up"
        old = self.local.get(port)
        if not (up or old or self.topology.link_at(port)):
            return False
        self._set(port, LocalPort(change.host, change.device, up))
        return up != (old.up if old else True)

    def save(self, db: sa.Connection) -> None:
        self._records.save(db, lambda event: {"event": event}, fabric=self.name)
        self.local.save(db, LocalPort._asdict, fabric=self.name)
        if self._obsolete_before:
            obsolete = RECORDS.c.number < self._obsolete_before
            db.execute(sa.delete(RECORDS).where(RECORDS.c.fabric == self.name, obsolete))
            self._obsolete_before = None

    def _fold(self, number: int, record: events.FabricRecord) -> None:
        self._number = number
        if isinstance(record, events.Checkpoint) and record.part == 0:
            self._checkpoint_start = number
        checkpoints = self.topology.checkpoints
        self.topology.apply(record)
        if self.topology.checkpoints > checkpoints:
            self._obsolete_before = self._checkpoint_start

    def _set(self, port: Port, report: LocalPort) -> None:
        self.local.put(port, report)
        self._ports_of[port.guid].add(port)


def stored_fabrics(db: sa.Connection) -> list[str]:
    return sorted(
        db.scalars(sa.union(sa.select(RECORDS.c.fabric), sa.select(LOCAL_PORTS.c.fabric)))
    )
