"""Questions that the `rank` consumer's tables answer without a view in memory."""

from typing import Any

import orjson
import sqlalchemy as sa

from pipeline.ranking.tables import VIEW

_JOB_FIELDS = ("job_id", "name", "user", "account", "queue", "started_ms", "cpus", "hosts")


def running_jobs(db: sa.Connection, cluster: str | None = None) -> list[dict[str, Any]]:
    """The jobs that schedulers last listed as running, by cluster and id."""
    query = sa.select(VIEW.c.cluster, VIEW.c.value).where(VIEW.c.value.is_not(None))
    if cluster:
        query = query.where(VIEW.c.cluster == cluster)
    seen = db.execute(query.where(VIEW.c.kind == "heard", VIEW.c.name == "jobs"))
    seen_ms = {row.cluster: orjson.loads(row.value)["at_ms"] for row in seen}
    jobs = (
        (row.cluster, {"cpus": 1} | orjson.loads(row.value)["job"])
        for row in db.execute(query.where(VIEW.c.kind == "job"))
    )
    rows = [
        {
            "cluster": name,
            **{key: job.get(key) for key in _JOB_FIELDS},
            "seen_ms": seen_ms.get(name),
        }
        for name, job in jobs
        if job["state"] == "running"
    ]
    return sorted(rows, key=lambda row: (row["cluster"], row["job_id"]))
