"""The jobs that a JDL text describes, read once for each text."""

from functools import lru_cache

from pipeline.ranking.jdl import Job, default_job, parse_jdl


@lru_cache(maxsize=1024)
def jobs_of(jdl: str | None, vo: str | None = None) -> tuple[Job, ...]:
    return (default_job(vo),) if jdl is None else parse_jdl(jdl, vo=vo)
