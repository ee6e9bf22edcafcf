"""For each host and resource: its capacity, what is allocated, used by others, and free."""

import threading

import sqlalchemy as sa

from pipeline.allocation.ledger.allocations import Ledger
from pipeline.allocation.ledger.bookings import HostBookings, Place
from pipeline.allocation.settings import AllocateConfig
from pipeline.allocation.tables import VIEW_TABLES
from pipeline.ranking.state.view import CeView
from pipeline.site.rows import Row
from streams.store.progress import PROGRESS

_KEYS = [
    (f"cpu{part}", f"gpus{part}", f"ram{part}_bytes", f"disk{part}_bytes")
    for part in ("", "_allocated", "_other", "_free")
]


class Loads:
    """Keeps the ledger between queries, until the consumer has stored another batch."""

    def __init__(self, config: AllocateConfig) -> None:
        self._config = config
        self._kept: tuple[object, CeView, HostBookings] | None = None
        self._lock = threading.Lock()

    def rows(
        self, db: sa.Connection, cluster: str | None, limit: int | None, offset: int
    ) -> list[Row]:
        ours = PROGRESS.c.consumer == "allocate"
        progress = db.scalar(sa.select(PROGRESS.c.progress).where(ours))
        with self._lock:
            if not self._kept or self._kept[0] != progress:
                view = CeView(self._config, db, VIEW_TABLES)
                self._kept = progress, view, Ledger(view, db).hosts
            _, view, hosts = self._kept
            clusters = [name for name in sorted(hosts.pools) if cluster in (None, name)]
            places = [(name, host) for name in clusters for host in hosts.pools[name].names]
            return [_row(view, hosts, place) for place in places[offset:][:limit]]


def _row(view: CeView, hosts: HostBookings, place: Place) -> Row:
    cluster, host = place
    pool = hosts.pools[cluster]
    at, booked = pool.column[host], hosts.booked.get(place, [0] * 4)
    other = [t - b for t, b in zip(hosts.taken(place), booked, strict=True)]
    parts = pool.capacity[:, at].tolist(), booked, other, pool.free[:, at].tolist()
    status = view.clusters[cluster].hosts[host].status
    row: Row = {"cluster": cluster, "host": host, "status": status}
    for keys, (ram, disk, millicores, gpus) in zip(_KEYS, parts, strict=True):
        row.update(zip(keys, (millicores / 1000, gpus, ram, disk), strict=True))
    row["allocations"] = sorted(hosts.holders.get(place, ()))
    return row
