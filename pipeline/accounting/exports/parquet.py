"""Jobs as one Parquet file."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl
import sqlalchemy as sa

from pipeline.accounting.usage.queries import RECORD, Selection, cluster_zones
from pipeline.accounting.usage.runs import PAGE_ROWS
from pipeline.accounting.usage.tables import JOB_TABLE
from streams.store.bulk import frame_of


def export_parquet(
    db: sa.Connection, selection: Selection, out: BinaryIO, folder: Path | None
) -> int:
    """Write the columns of `gridtide jobs`, and return the number of rows.

    Pages wait on disk in the folder, so memory stays flat.
    """
    job = JOB_TABLE.c
    query = sa.select(*RECORD).where(*selection.conditions()).order_by(job.ended_ms, job.job_id)
    query = query.execution_options(yield_per=PAGE_ROWS)
    count = 0
    with TemporaryDirectory(dir=folder, prefix=".gridtide-") as scratch:
        pages: list[Path] = []

        def keep(rows: Sequence[Sequence[object]]) -> None:
            pages.append(Path(scratch, f"{len(pages)}.arrow"))
            frame_of(rows, RECORD).write_ipc(pages[-1], compression="lz4")

        keep([])
        for cluster in cluster_zones(db, selection.cluster):
            for rows in db.execute(query.where(job.cluster == cluster)).partitions():
                keep(rows)
                count += len(rows)
        pl.scan_ipc(pages, glob=False).sink_parquet(out)
    return count
