"""Read the latest network tests: as rows, and as a heat map."""

from typing import Any, Literal

import sqlalchemy as sa

from pipeline.nettest.endpoints import split_endpoint
from pipeline.nettest.events import LatestSample
from pipeline.nettest.figures import GREETING, OWN_TOOL
from pipeline.nettest.tables import SERIES
from pipeline.site.hostlists import expand_hosts, natural_order
from streams.clock import DAY_MS

KIND = ("cluster", "tool", "transport", "test", "size_bytes")
"""Results are comparable if they share these."""

Figure = Literal["rtt_us", "bandwidth_bytes_per_s"]


def report(db: sa.Connection, wanted: dict[str, Any], page: slice) -> list[LatestSample]:
    """`wanted` maps columns to values; its `source`, and `host` for either end, need no port."""
    columns = [column for column in SERIES.c if column.name not in ("id", "recent")]
    order = ("cluster", "tool", "transport", "test", "document", "size_bytes", "source", "target")
    query = (
        sa.select(*columns)
        .where(*(_matches(db, name, value) for name, value in wanted.items() if value is not None))
        .where(_still_matters())
        .order_by(*(SERIES.c[name].nulls_first() for name in order), SERIES.c.id)
    )
    names = [str(column.name) for column in columns]
    rows = db.execute(query.slice(page.start, page.stop))
    return [LatestSample.model_validate(dict(zip(names, row, strict=True))) for row in rows]


def _still_matters() -> sa.ColumnElement[bool]:
    """An agent's failure to answer does not, once it has answered a later test."""
    failed, later = SERIES.alias(), SERIES.alias()
    mended = sa.select(failed.c.id).where(
        failed.c.test == GREETING,
        later.c.target == failed.c.target,
        later.c.at_ms > failed.c.at_ms,
        later.c.error.is_(None),
    )
    return SERIES.c.test.is_distinct_from(GREETING) | SERIES.c.id.not_in(mended)


def _matches(db: sa.Connection, name: str, value: Any) -> sa.ColumnElement[bool]:
    if name == "host":
        untargeted = db.scalars(
            sa.select(SERIES.c.source).where(SERIES.c.target.is_(None)).distinct()
        )
        groups = [source for source in untargeted if source and value in _hosts_in(source)]
        ends = _matches(db, "source", value) | _matches(db, "target", value)
        return ends | SERIES.c.source.in_(groups)
    column = SERIES.c[name]
    if name not in ("source", "target"):
        return column.in_([value])
    stem = f"[{value}]:" if ":" in value else f"{value}:"
    return sa.or_(column == value, sa.func.substr(column, 1, len(stem)) == stem)


def tested_names(db: sa.Connection) -> list[str]:
    """The hosts, as the samples name them."""
    ends = db.scalars(sa.union(sa.select(SERIES.c.source), sa.select(SERIES.c.target)))
    return sorted({host for end in ends if end for host in _hosts_in(end)})


def _hosts_in(end: str) -> list[str]:
    """The source of a run on more than two hosts is their list."""
    host = split_endpoint(end)[0]
    try:
        return expand_hosts(host)
    except ValueError:
        return [host]


def heat_map(db: sa.Connection, cluster: str | None, metric: Figure, side: int) -> dict[str, Any]:
    """The kind of test that covers the most pairs, over the last day in which any was run.

    It has `values[source][target]` over `hosts`. Past `side` hosts, a cell is its worst pair.
    """
    of = SERIES.c
    pairs = [of.source != of.target, of[metric].is_not(None)]
    pairs += [of.cluster == cluster] if cluster else []
    latest_ms = db.scalar(sa.select(sa.func.max(of.at_ms)).where(*pairs))
    shape = {"metric": metric, "at_ms": latest_ms, "hosts": [], "values": []}
    if latest_ms is None:
        return dict.fromkeys(KIND) | shape
    pairs.append(of.at_ms > latest_ms - DAY_MS)
    columns = [of[name] for name in KIND]
    kinds = db.execute(sa.select(sa.func.count(), *columns).where(*pairs).group_by(*columns)).all()
    most = max(kind[0] for kind in kinds)
    sign = 1 if metric == "rtt_us" else -1
    _, *kind = min(
        (kind for kind in kinds if 2 * kind[0] > most),
        key=lambda kind: (kind.tool != OWN_TOOL, sign * (kind.size_bytes or 0), str(kind[1:])),
    )
    pairs += [column == value for column, value in zip(columns, kind, strict=True)]
    cells = db.execute(sa.select(of.source, of.target, of[metric]).where(*pairs)).all()
    labels, place = _bins({end for cell in cells for end in cell[:2]}, side)
    values: list[list[float | None]] = [[None] * len(labels) for _ in labels]
    for source, target, value in cells:
        row, column = values[place[source]], place[target]
        if (old := row[column]) is None or sign * value > sign * old:
            row[column] = value
    return dict(zip(KIND, kind, strict=True)) | shape | {"hosts": labels, "values": values}


def _bins(endpoints: set[str], side: int) -> tuple[list[str], dict[str, int]]:
    """Labels for at most `side` runs of neighbours, and the run of each endpoint."""
    ordered = sorted(endpoints, key=natural_order)
    hosts = [split_endpoint(endpoint)[0] for endpoint in ordered]
    names = hosts if len(set(hosts)) == len(hosts) else ordered
    width = -(-len(names) // max(side, 1))
    runs = (names[start : start + width] for start in range(0, len(names), width))
    labels = [run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    return labels, {endpoint: at // width for at, endpoint in enumerate(ordered)}
