"""Take stock, once, of the jobs that a log held before `accounting.loads` was in use."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import polars as pl
from pydantic import ValidationError

from pipeline.accounting.events import JOBS, MAX_LISTED, SeenRecords
from pipeline.accounting.loads.events import END_DAY, LOADS, Naming, Surveyed, loaded_days
from pipeline.accounting.loads.logged import logged_records
from pipeline.accounting.usage.history import digests
from pipeline.accounting.usage.tables import RUN
from pipeline.site.clusters import SiteConfig
from streams.columns import ROW
from streams.log.protocols import Log, partition_of, scan
from streams.runtime.journal import JOURNAL, SINGLE_WORKER_PARTITIONS
from streams.topic import ProducerBatch

_RUN_HASH = pl.struct(RUN).hash().alias("run")


async def survey(log: Log, site: SiteConfig) -> AsyncIterator[ProducerBatch]:
    """Nothing says how those jobs were read, so all settings that the site has had count."""
    for partition, held in enumerate(await log.bounds(JOBS)):
        if not held:
            continue
        records = await logged_records(log, partition, held, _hashed)
        sites = [SiteConfig(), site, *await _past_settings(log, partition)]
        for cluster, days in (
            records.group_by("cluster").agg(END_DAY.unique()).sort("cluster").rows()
        ):
            assumed = any(one.cluster_for() == cluster for one in sites)
            for zone in sorted({one.zone_of(cluster) for one in sites}):
                naming = Naming(cluster=cluster, assumed=assumed, timezone=zone)
                yield LOADS.encode(loaded_days(naming, days))
        runs = records.unique(["run", "record"])["run"]
        if len(varied := runs.filter(runs.is_duplicated())):
            async for batch in _seen(log, partition, held, varied):
                yield batch
    yield LOADS.encode([Surveyed()])


def _hashed(jobs: pl.DataFrame) -> pl.DataFrame:
    return jobs.select("cluster", "ended_ms", _RUN_HASH, record=pl.struct(pl.exclude(ROW)).hash())


async def _past_settings(log: Log, partition: int) -> list[SiteConfig]:
    sites = []
    journal = scan(log, JOURNAL, partition=SINGLE_WORKER_PARTITIONS + partition)
    async with aclosing(journal):
        async for records in journal:
            for value in (value for value in records.values if b'"timezone"' in value):
                with suppress(ValidationError):
                    settings = JOURNAL.decode(value).settings or {}
                    shared = {k: v for k, v in settings.items() if k in SiteConfig.model_fields}
                    sites.append(SiteConfig.model_validate(shared))
    return sites


async def _seen(
    log: Log, partition: int, held: range, varied: pl.Series
) -> AsyncIterator[ProducerBatch]:
    """The store may know only what a run's several records added up to. Tell it each one."""

    def narrow(jobs: pl.DataFrame) -> pl.DataFrame:
        jobs = jobs.filter(_RUN_HASH.is_in(varied.implode()))
        return jobs.select(*RUN, digest=pl.Series(list(digests(jobs)), dtype=pl.String))

    records = (await logged_records(log, partition, held, narrow)).unique(maintain_order=True)
    for (cluster,), its in records.group_by("cluster", maintain_order=True):
        if partition_of(cluster.encode(), log.partitions) == partition:
            for part in its.drop("cluster").iter_slices(MAX_LISTED):
                yield JOBS.encode([SeenRecords(cluster=cluster, records=part.rows())])
