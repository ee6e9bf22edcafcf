"""The network tests' part of the `health` consumer.

Verdicts and measurements are a function of the latest sample of each series, if that is from the
last day, and of nothing else. So they survive a reload, and a replay of a log whose older samples
have expired.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from math import isclose
from statistics import median
from typing import Any, NamedTuple

import sqlalchemy as sa

from pipeline.nettest import blame
from pipeline.nettest.endpoints import split_endpoint
from pipeline.nettest.events import pingpong_bandwidth
from pipeline.nettest.figures import BULK_BYTES, OWN_TOOL, PINGPONG, significant
from pipeline.nettest.series import fold
from pipeline.nettest.tables import AGENT_CLOCKS, SERIES
from pipeline.site.aliases import Host
from pipeline.site.clusters import SiteConfig
from pipeline.site.stamps import SenderClocks
from streams.clock import DAY_MS, HOUR_MS, Deadlines
from streams.consumer import Batch

NEAREST = 8
MAX_PATHS = 20
METRICS: tuple[blame.Metric, ...] = ("timeouts", "bandwidth", "latency")


class Peer(NamedTuple):
    host: str
    rtt_us: float | None
    bandwidth_bytes_per_s: float | None


class Measurement(NamedTuple):
    """Medians over a host's partners, and its nearest partners in its own cluster."""

    rtt_us: float | None
    bandwidth_bytes_per_s: float | None
    nearest: list[Peer]


class NetworkWatch:
    def __init__(
        self,
        site: SiteConfig,
        db: sa.Connection,
        resolve: Callable[[str | None, str], Host],
        switches: blame.Switches = lambda cluster, host: (),
        factor: float = 1.5,
    ) -> None:
        """`resolve` maps a sample's cluster and host name. `factor` is the least that is blamed."""
        self.slow_hosts: dict[Host, list[blame.Verdict]] = {}
        """For each metric that a host is slow in, the worst verdict."""
        self.slow_paths: list[blame.Verdict] = []
        """The worst paths between hosts that are not slow themselves, one verdict for a pair."""
        self._default_cluster = site.cluster_for()
        self._unnamed = None if self._default_cluster in site.clusters else self._default_cluster
        self._resolve, self._switches, self._factor = resolve, switches, factor
        self._clocks = SenderClocks(AGENT_CLOCKS, db)
        self._oldest_ms: int | None = None
        self._reset()

    def _reset(self) -> None:
        self._hosts: list[Host] = []
        self._numbers: dict[Host, int] = {}
        self._endpoints: dict[tuple[str, str], int] = {}
        self._matrices: dict[blame.Kind, dict[str, blame.Cell]] = defaultdict(dict)
        self._cells_of: dict[int, dict[blame.Kind, dict[str, blame.Cell]]] = defaultdict(dict)
        self._verdicts: dict[blame.Kind, list[blame.Verdict]] = {}
        self._expiries: Deadlines[str] = Deadlines()

    @property
    def deadline_ms(self) -> int | None:
        """When the next samples become too old to count."""
        return self._expiries.next_ms

    def apply(self, batch: Batch, db: sa.Connection, *, moved: bool = False) -> set[Host] | None:
        """Take in a batch's samples. `moved` says that `switches` now answers differently.

        Return the hosts whose verdicts or measurements may have changed; None means any.
        """
        changed = fold(db, batch, self._default_cluster, self._clocks)
        reload = self._oldest_ms is None or (self.deadline_ms or batch.at_ms + 1) <= batch.at_ms
        reload |= batch.set_back or batch.trusted.misdated_after_ms is not None
        self._oldest_ms = oldest_ms = (batch.at_ms // HOUR_MS + 1) * HOUR_MS - DAY_MS
        rows: Any = changed
        if reload:
            self._reset()
            columns = (column for column in SERIES.c if column.name != "recent")
            rows = db.execute(sa.select(*columns).where(SERIES.c.at_ms >= oldest_ms)).mappings()
        kinds: set[blame.Kind] = set(self._matrices) if moved else set()
        touched: set[int] = set()
        for series in rows:
            if series["at_ms"] >= oldest_ms:
                self._place(series, kinds, touched)
        before = self.slow_hosts
        if kinds or reload:
            self._judge(kinds)
        if reload:
            return None
        new_verdicts = (
            host
            for host in before.keys() | self.slow_hosts.keys()
            if before.get(host) != self.slow_hosts.get(host)
        )
        return {*new_verdicts, *(self._hosts[number] for number in touched)}

    def measured(self) -> list[Host]:
        return sorted(self._hosts)

    def measurement(self, host: Host) -> Measurement | None:
        if (number := self._numbers.get(host)) is None:
            return None
        rtts, rates = self._partners(number, "latency"), self._partners(number, "bandwidth")
        if not rtts and not rates:
            return None
        peers = [
            Peer(other[1], rtts.get(other), rates.get(other))
            for other in rtts or rates
            if other[0] == host[0]
        ]
        peers.sort(key=lambda peer: (peer.rtt_us, -(peer.bandwidth_bytes_per_s or 0), peer.host))
        rtt, rate = (significant(median(of.values())) if of else None for of in (rtts, rates))
        return Measurement(rtt, rate, peers[:NEAREST])

    def _partners(self, number: int, metric: blame.Metric) -> dict[Host, float]:
        """A host's values by partner, all from the one kind of test that suits best."""
        matrices = self._cells_of.get(number, {})
        kinds = [kind for kind, cells in matrices.items() if kind.metric == metric and cells]
        if not kinds:
            return {}
        costs: dict[int, float] = {}
        for source, target, _, cost in matrices[min(kinds, key=_preference)].values():
            other = source + target - number
            costs[other] = max(cost, costs.get(other, cost))
        return {self._hosts[n]: significant(blame.value_of(metric, c)) for n, c in costs.items()}

    def _place(self, series: Mapping[str, Any], kinds: set[blame.Kind], touched: set[int]) -> None:
        """Put a series' latest sample in its matrices, and note what that changes."""
        if series["throttled"] or not series["source"] or not series["target"]:
            return
        source = self._number(series["cluster"], series["source"])
        target = self._number(series["cluster"], series["target"])
        id_, at_ms = series["id"], series["at_ms"]
        self._expiries.set(id_, at_ms // HOUR_MS * HOUR_MS + DAY_MS)
        if source == target:
            return
        touched.update((source, target))
        clusters = self._hosts[source][0], self._hosts[target][0]
        test = series["tool"] or "", series["transport"] or "", series["test"] or ""
        scale = series["size_bytes"] or 0, series["participants"] or 0
        for metric, cost in _costs(series):
            kind = blame.Kind(metric, *clusters, *test, *scale)
            if cost is None and id_ not in self._matrices.get(kind, ()):
                continue
            kinds.add(kind)
            holders = [self._matrices[kind]]
            if metric != "timeouts":
                holders += [self._cells_of[end].setdefault(kind, {}) for end in (source, target)]
            cell = None if cost is None else blame.Cell(source, target, at_ms, cost)
            for cells in holders:
                if cell:
                    cells[id_] = cell
                else:
                    del cells[id_]

    def _number(self, cluster: str, endpoint: str) -> int:
        if (number := self._endpoints.get((cluster, endpoint))) is None:
            named = None if cluster == self._unnamed else cluster
            host = self._resolve(named, split_endpoint(endpoint)[0])
            number = self._numbers.setdefault(host, len(self._hosts))
            self._endpoints[cluster, endpoint] = number
            if number == len(self._hosts):
                self._hosts.append(host)
        return number

    def _judge(self, kinds: set[blame.Kind]) -> None:
        for kind in kinds:
            cells = self._matrices[kind].values()
            self._verdicts[kind] = blame.judge(
                kind, cells, self._hosts, self._switches, self._factor
            )
        worst_first = sorted(
            (verdict for verdicts in self._verdicts.values() for verdict in verdicts),
            key=lambda v: (METRICS.index(v.metric), -v.factor, v.host, v.target or ()),
        )
        hosts: dict[Host, dict[blame.Metric, blame.Verdict]] = defaultdict(dict)
        for verdict in worst_first:
            if not verdict.target:
                hosts[verdict.host].setdefault(verdict.metric, verdict)
        paths: dict[frozenset[Host], blame.Verdict] = {}
        for verdict in worst_first:
            if verdict.target and verdict.host not in hosts and verdict.target not in hosts:
                paths.setdefault(frozenset((verdict.host, verdict.target)), verdict)
        self.slow_hosts = {host: list(hosts[host].values()) for host in sorted(hosts)}
        self.slow_paths = list(paths.values())[:MAX_PATHS]


def _costs(series: Mapping[str, Any]) -> Iterator[tuple[blame.Metric, float | None]]:
    rtt, rate, size = series["rtt_us"], series["bandwidth_bytes_per_s"], series["size_bytes"]
    if rtt and rate and isclose(rate, pingpong_bandwidth(size or 0, rtt) or 0, rel_tol=1e-6):
        rtt, rate = (None, rate) if size >= BULK_BYTES else (rtt, None)  # one fact, not two
    yield "latency", None if rtt is None else blame.cost_of("latency", rtt)
    yield "bandwidth", None if rate is None else blame.cost_of("bandwidth", rate)
    yield "timeouts", blame.LOST if series["timed_out"] else None if series["error"] else 0.0


def _preference(kind: blame.Kind) -> tuple[object, ...]:
    """Within a cluster, our own probes, the fabric before TCP, and the most telling size."""
    size = kind.size_bytes if kind.metric == "latency" else -kind.size_bytes
    crosses = kind.source_cluster != kind.target_cluster
    pingpong = kind.test == PINGPONG
    return crosses, kind.tool != OWN_TOOL, kind.transport == "tcp", size, pingpong, kind
