"""A person's correction: which runs it means, and what it makes of them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import polars as pl
import sqlalchemy as sa

from pipeline.accounting.events import Correction, Job
from pipeline.accounting.plausibility import OF_LENGTH
from pipeline.accounting.usage.history import Histories
from pipeline.accounting.usage.queries import Selection, cluster_zones, extent
from pipeline.accounting.usage.results import JobExtent
from pipeline.accounting.usage.runs import RunChanges, pages, rewrite
from pipeline.accounting.usage.tables import JOB_TABLE
from pipeline.site.units import format_moment
from streams.columns import faults
from streams.errors import BadArgument

_RUN_AGAIN = ("requeued", "preempted", "node_failed")


def matches(db: sa.Connection, selection: Selection, zone: str) -> list[JobExtent]:
    """The runs in each cluster. A job id alone must mean one job, however often that ran."""
    clusters = cluster_zones(db, selection.cluster)
    extents = (extent(db, replace(selection, cluster=cluster)) for cluster in clusters)
    found = [one for one in extents if one.jobs]
    if selection.job_id is None or not found:
        return found
    if len(found) > 1:
        names = ", ".join(one.cluster for one in found)
        raise BadArgument("cluster", f"each of {names} has a job {selection.job_id}; name one")
    if found[0].jobs > 1 and selection.since_ms is None and selection.until_ms is None:
        job = JOB_TABLE.c
        query = sa.select(job.ended_ms, job.state, job.submitted_ms).order_by(job.ended_ms)
        its = replace(selection, cluster=found[0].cluster)
        for one, later in pairwise(db.execute(query.where(*its.conditions())).all()):
            same_submission = one.submitted_ms and one.submitted_ms == later.submitted_ms
            if one.state not in _RUN_AGAIN and not same_submission:
                ends = " and ".join(format_moment(run.ended_ms, zone) for run in (one, later))
                reason = f"jobs with this id ended at {ends}; choose with `since` and `until`"
                raise BadArgument("job_id", reason)
    return found


def objection(db: sa.Connection, correction: Correction) -> str | None:
    """Why it cannot be made, if it cannot."""
    for _, runs in _before_and_after(db, correction):
        for row, reason in faults(runs, Job, *OF_LENGTH):
            return f"job {runs['job_id'][row]} cannot be corrected so: {reason}"
    return None


def correct(db: sa.Connection, correction: Correction) -> Iterator[RunChanges]:
    for before, after in _before_and_after(db, correction):
        histories = Histories(db, before)
        for history in histories.of(before):
            history.corrected |= correction.values
        histories.save()
        yield rewrite(db, before.clear(), after, before)


def _before_and_after(
    db: sa.Connection, asked: Correction
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    selection = Selection(**asked.model_dump(exclude={"kind", "values", "by", "at_ms"}))
    for page in pages(db, selection):
        values = (pl.lit(v, page.schema[name]).alias(name) for name, v in asked.values.items())
        yield page, page.with_columns(values)
