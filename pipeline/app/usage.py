"""Jobs, usage, taking jobs back, and exports."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from pipeline.accounting.events import JOBS, Forget, Rebuild
from pipeline.accounting.usage.queries import Selection, cluster_zones, extent, latest_jobs
from pipeline.app.app import App
from pipeline.app.wiring import USAGE_CONSUMER
from pipeline.site.rows import Row
from streams.clock import LATEST_MS
from streams.errors import BadConfig, GridtideError
from streams.runtime.lag import lag

T = TypeVar("T")

EVERYTHING = Selection()


async def jobs(
    app: App, selection: Selection = EVERYTHING, limit: int | None = 100, offset: int = 0
) -> list[Row]:
    """Job records with their derived properties, the latest end first."""
    return await with_jobs(app, list, selection, limit, offset)


async def with_jobs(
    app: App,
    use: Callable[[Iterator[Row]], T],
    selection: Selection = EVERYTHING,
    limit: int | None = None,
    offset: int = 0,
) -> T:
    """The same, handed over one by one, for lists that are too long to hold."""

    def read(db: sa.Connection) -> T:
        with closing(latest_jobs(db, selection, limit, offset)) as rows:
            return use(rows)

    return await _with_output(app, read)


async def usage(
    app: App,
    by: Sequence[str] = (),
    selection: Selection = EVERYTHING,
    limit: int | None = None,
    offset: int = 0,
) -> list[Row]:
    """Usage and charges for each combination of the keys; without keys, one total row."""
    from pipeline.accounting.usage.reports import KEYS, usage_report

    by = list(dict.fromkeys(key.lower() for key in by))
    if unknown := [key for key in by if key not in KEYS]:
        raise BadConfig(f"usage is not kept by {unknown[0]}; the keys are {', '.join(KEYS)}")
    zone, rates = app.config.timezone, app.config.usage.rates
    rows = await app.query(USAGE_CONSUMER, usage_report, by, selection, zone, rates)
    return rows[offset:][:limit]


async def would_forget(app: App, cluster: str, since_ms: int | None, until_ms: int | None) -> Row:
    """The stored runs that `forget` would take back."""
    selection = Selection(cluster, since_ms=since_ms, until_ms=until_ms)
    return {"cluster": cluster} | await app.query(USAGE_CONSUMER, extent, selection)


async def has_unread_jobs(app: App) -> bool:
    return any(behind.unread for behind in await lag(app.log, app.store, USAGE_CONSUMER))


async def forget(app: App, cluster: str, since_ms: int | None, until_ms: int | None) -> None:
    """Take back the runs that ended in the range and were published before this call."""
    since_ms, until_ms = (at and min(max(at, 0), LATEST_MS - 1) for at in (since_ms, until_ms))
    await _request(app, [Forget(cluster=cluster, since_ms=since_ms, until_ms=until_ms)])


async def rebuild(app: App) -> list[Row]:
    """Add usage up again, for each cluster whose days are not those of the site's time zone."""
    zone = app.config.timezone
    zones = await app.query(USAGE_CONSUMER, cluster_zones)
    stale = [cluster for cluster in zones if zones[cluster] != zone]
    await _request(app, [Rebuild(cluster=cluster, timezone=zone) for cluster in stale])
    return [{"cluster": cluster, "from": zones[cluster], "to": zone} for cluster in stale]


async def _request(app: App, requests: Sequence[Forget | Rebuild]) -> None:
    await app.log.publish(JOBS.encode(requests))
    if app.embedded:
        await app.catch_up(USAGE_CONSUMER)


async def export_apel(
    app: App, month: date, kinds: Collection[str], folder: Path | None = None
) -> list[Row]:
    from pipeline.accounting.exports import apel

    if unknown := sorted(set(kinds) - apel.HEADERS.keys()):
        raise BadConfig(f"APEL has no {unknown[0]} message; it has {', '.join(apel.HEADERS)}")
    if not (settings := app.config.usage.apel):
        raise BadConfig("usage.apel.site: set it to the site's name in GOCDB")
    if not (folder := folder or settings.outgoing):
        raise BadConfig("usage.apel.outgoing: set it to SSM's outgoing folder, or give --to")
    with _writing(folder):
        return await _with_output(
            app, lambda db: apel.export_apel(db, settings, month, kinds, folder)
        )


async def export_parquet(app: App, path: Path, selection: Selection = EVERYTHING) -> Row:
    from pipeline.accounting.exports import parquet

    with _writing(path):
        count = await _with_output(app, lambda db: parquet.export_parquet(db, selection, path))
    return {"file": str(path), "jobs": count}


async def _with_output(app: App, read: Callable[[sa.Connection], T]) -> T:
    """A query that writes somewhere. A full disk or a closed pipe is not the store's outage."""

    def attempt(db: sa.Connection) -> T | OSError:
        try:
            return read(db)
        except OSError as error:
            return error

    if isinstance(result := await app.query(USAGE_CONSUMER, attempt), OSError):
        raise result
    return result


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GridtideError(f"cannot write {path}: {error.strerror or error}") from None
