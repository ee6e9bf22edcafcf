"""A producer's side of `fabric.changes`: what the topic says, and what to add to it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from typing import Self

from pipeline.fabric.accepting import accept
from pipeline.fabric.compare import Observation, compare
from pipeline.fabric.events import CHANGES, FabricRecord, LinkChange, ends_of
from pipeline.fabric.history import rebuild
from pipeline.fabric.parts import Port
from pipeline.fabric.topology import Topology, described
from streams.errors import BadInput
from streams.log import Log, scan_events
from streams.topic import ProducerBatch

FEWEST_BETWEEN_CHECKPOINTS = 500


class Tracker:
    """It believes its own records at once, so load a new one if they could not be published."""

    def __init__(self, fabric: str, topology: Topology | None = None, offset: int = 0) -> None:
        self.fabric = fabric
        self.topology = topology or Topology()
        self._offset = offset
        self._own: list[FabricRecord] = []
        self._announced_falls: Counter[Port] = Counter()

    @classmethod
    async def load(cls, log: Log, fabric: str) -> Self:
        held = (await log.bounds(CHANGES))[0]
        return cls(fabric, await rebuild(log, fabric, held), held.stop)

    async def refresh(self, log: Log) -> None:
        """Take in what other producers have published since."""
        held = (await log.bounds(CHANGES))[0]
        since = scan_events(log, CHANGES, range(max(self._offset, held.start), held.stop))
        records = [r async for r in since if r.fabric == self.fabric and r.kind[:5] != "port_"]
        if list(map(_mark, records)) != list(map(_mark, self._own)):
            self.topology = await rebuild(log, self.fabric, held)
        self._offset, self._own = held.stop, []

    def observe(self, seen: Observation) -> list[FabricRecord]:
        """The records to publish. The first observation is a checkpoint, and no change."""
        known = self.topology
        records: list[FabricRecord] = []
        if known.nodes:
            self.check_related(seen)
            records += compare(self.fabric, known, self._without_announced_falls(seen))
            due = max(FEWEST_BETWEEN_CHECKPOINTS, len(known.links) // 10)
            checkpoint = bool(records) and known.since_checkpoint >= due
        elif checkpoint := bool(seen.nodes):
            known.reset((described(node, node.description) for node in seen.nodes), seen.links)
            known.at_ms = seen.at_ms
        if checkpoint:
            records += known.checkpoint(self.fabric)
            known.since_checkpoint = 0
        for record in records:
            if isinstance(record, LinkChange) and record.kind == "link_down":
                self._announced_falls.update(ends_of(record.a, record.b))
        self._own += records
        return records

    def add(self, records: list[FabricRecord]) -> list[FabricRecord]:
        """Take in records that this producer made without an observation."""
        for record in records:
            self.topology.apply(record)
        self._own += records
        return records

    def accept(self, at_ms: int, hosts: Collection[str] | None = None) -> list[FabricRecord]:
        """Make the present state the usual one, for some hosts' own cables or for everything."""
        records = accept(self.fabric, self.topology, at_ms, hosts)
        self._own += records
        return records

    def check_related(self, seen: Observation) -> None:
        known = self.topology.nodes
        walked = any(node.kind == "switch" for node in seen.nodes)
        guids = chain(
            (node.guid for node in seen.nodes),
            seen.whole,
            (p.guid for k in seen.links for p in k.ends),
        )
        shared = (g for g in guids if g in known and (known[g].kind == "switch" or not walked))
        if known and seen.nodes and not any(shared):
            raise BadInput(
                f"it shares no switch with fabric {self.fabric}, so it is another fabric; "
                "give it a cluster of its own with --cluster"
            )

    def _without_announced_falls(self, seen: Observation) -> Observation:
        counted = Counter(seen.falls)
        unseen = counted - self._announced_falls
        self._announced_falls -= counted
        return replace(seen, falls=unseen)


def _mark(record: FabricRecord) -> tuple[str, int]:
    return record.kind, record.at_ms


def batches(records: Sequence[FabricRecord]) -> list[ProducerBatch]:
    return [CHANGES.encode(records)] if records else []
