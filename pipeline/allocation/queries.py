"""Read the ledger and the budgets."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import sqlalchemy as sa

from pipeline.allocation.results import AllocationState, HostLoad
from pipeline.allocation.settings import AllocateConfig
from pipeline.allocation.tables import ALLOCATION_ROWS as ROWS
from pipeline.allocation.tables import VIEW_ROWS
from pipeline.bank.budgets import standing, to_micro
from pipeline.bank.grants import Budget, Grant
from pipeline.site.results import Row
from streams.store.progress import Progress
from streams.store.state import ReadModel

_LOAD_FIELDS = [
    (f"cpu{part}", f"gpus{part}", f"ram{part}_bytes", f"disk{part}_bytes")
    for part in ("", "_allocated", "_other", "_free")
]


def allocations(
    db: sa.Connection, statuses: Sequence[str], account: str | None, page: slice
) -> list[AllocationState]:
    """The newest first."""
    query = sa.select(ROWS.c.event).order_by(ROWS.c.sequence.desc()).slice(page.start, page.stop)
    if statuses:
        query = query.where(ROWS.c.status.in_(statuses))
    if account:
        query = query.where(ROWS.c.account == account)
    return [AllocationState.model_validate_json(event) for event in db.scalars(query)]


def budgets(db: sa.Connection, grants: Sequence[Grant], today: date) -> list[Budget]:
    reserved: Counter[str] = Counter()
    held = sa.select(ROWS.c.account, ROWS.c.reserved).where(ROWS.c.status == "placed")
    for account, cost in db.execute(held.where(ROWS.c.account.is_not(None))):
        reserved[account] += to_micro(cost or 0)
    return [standing(db, grant, reserved[grant.account], today) for grant in grants]


class HostLoads(ReadModel):
    """For each host and resource: its capacity, what is allocated, used by others, and free."""

    def __init__(self, settings: Mapping[str, Any], db: sa.Connection, progress: Progress) -> None:
        # They bring numpy, which the other queries do without.
        from pipeline.allocation.ledger.allocations import Ledger
        from pipeline.ranking.state.view import CeView

        self._view = CeView(AllocateConfig.model_validate(settings), db, VIEW_ROWS)
        self._hosts = Ledger(self._view, db).hosts

    def loads(self, cluster: str | None, wanted: slice) -> list[HostLoad]:
        pools = self._hosts.pools
        clusters = [name for name in sorted(pools) if cluster in (None, name)]
        places = [(name, host) for name in clusters for host in pools[name].names]
        return [self._load(*place) for place in places[wanted]]

    def _load(self, cluster: str, host: str) -> HostLoad:
        hosts, place = self._hosts, (cluster, host)
        pool = hosts.pools[cluster]
        at, booked = pool.column[host], hosts.booked.get(place, [0] * 4)
        other = [t - b for t, b in zip(hosts.taken(place), booked, strict=True)]
        parts = pool.capacity[:, at].tolist(), booked, other, pool.free[:, at].tolist()
        status = self._view.clusters[cluster].hosts[host].status
        row: Row = {"cluster": cluster, "host": host, "status": status}
        for keys, (ram, disk, millicores, gpus) in zip(_LOAD_FIELDS, parts, strict=True):
            row.update(zip(keys, (millicores / 1000, gpus, ram, disk), strict=True))
        return HostLoad(**row, allocations=sorted(hosts.holders.get(place, ())))
