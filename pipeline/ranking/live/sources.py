"""The live sources that the `ranking` section asks for."""

from collections import Counter
from functools import partial

from pipeline.ranking.formats import condor, glue, glue1, glue2, sinfo, squeue
from pipeline.ranking.live.polling import PolledCommand, poll
from pipeline.ranking.settings import Bdii, Polled, RankingSettings
from pipeline.site.clusters import SiteConfig
from streams.errors import BadConfig
from streams.sources.runner import Source


def sources(settings: RankingSettings, site: SiteConfig) -> list[Source]:
    def source(
        kind: str, what: str, how: Polled, cluster: str | None, *queries: PolledCommand
    ) -> Source:
        name = f"{kind}:{what}"[:255]
        return Source(name, partial(poll, name, queries, how, site, cluster), how.silent_after_s)

    found = []
    for bdii in settings.bdii:
        base = bdii.base or ("o=grid" if bdii.glue == 1 else "o=glue")
        where = f"{bdii.url.partition('://')[2].rstrip('/')}/{base}"
        found.append(
            source("bdii", where, bdii, None, PolledCommand(_search(bdii, base), glue.reports))
        )
    for slurm in settings.slurm:
        cluster = site.cluster_for(slurm.cluster)
        # Jobs come first: a new one is judged against the hosts as they were before it came.
        jobs = PolledCommand([*slurm.squeue, "--all", "--json"], squeue.reports)
        hosts = PolledCommand(
            [*slurm.sinfo, "--all", "--Node", "--Format", sinfo.LIVE_COLUMNS], sinfo.reports
        )
        found.append(source("slurm", cluster, slurm, cluster, jobs, hosts))
    for pool in settings.condor:
        cluster = site.cluster_for(pool.cluster)
        argv = [*pool.condor_status, *(["-pool", pool.pool] if pool.pool else []), "-long"]
        query = PolledCommand([*argv, "-attributes", ",".join(condor.ATTRIBUTES)], condor.reports)
        found.append(source("condor", cluster, pool, cluster, query))
    for name, count in Counter(one.name for one in found).items():
        if count > 1:
            raise BadConfig(f"ranking: {name} is listed twice; give each its own cluster or URL")
    return found


def _search(bdii: Bdii, base: str) -> list[str]:
    classes = glue1.CLASSES if bdii.glue == 1 else glue2.CLASSES
    wanted = "".join(f"(objectClass={name})" for name in classes)
    return [*bdii.ldapsearch, "-x", "-LLL", "-H", bdii.url, "-b", base, f"(|{wanted})"]
