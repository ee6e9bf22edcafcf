"""The jobs that a JDL text describes, read once for each text."""

from functools import lru_cache

from pipeline.ranking.jdl import JdlJob, default_job, parse_jdl

SMALL_CHARS = 16_384


def jobs_of(jdl: str | None, vo: str | None = None) -> tuple[JdlJob, ...]:
    """Many small jobs are remembered, but only a few collections and long texts."""
    return (_single(jdl, vo) if len(jdl or "") <= SMALL_CHARS else None) or _any(jdl, vo)


@lru_cache(maxsize=1024)
def _single(jdl: str | None, vo: str | None) -> tuple[JdlJob, ...] | None:
    return jobs if len(jobs := _any(jdl, vo)) == 1 else None


@lru_cache(maxsize=4)
def _any(jdl: str | None, vo: str | None) -> tuple[JdlJob, ...]:
    return (default_job(vo),) if jdl is None else parse_jdl(jdl, vo=vo)
