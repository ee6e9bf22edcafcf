"""Read a file as `ingest` does into an empty log."""

import asyncio
import io
import json
from dataclasses import dataclass

from pipeline.accounting.events import JOBS
from pipeline.app.wiring import formats
from pipeline.ingest.reading import take_in
from pipeline.ingest.recognition import format_named
from pipeline.ingest.uploads import Upload
from pipeline.site.clusters import SiteConfig


class EmptyLog:
    async def bounds(self, topic):
        return [range(0)]


@dataclass
class Reading:
    upload: Upload
    jobs: list
    letters: list

    @property
    def job(self):
        """The one job of a file without faults."""
        assert (len(self.jobs), self.reasons) == (1, [])
        return self.jobs[0]

    @property
    def reasons(self):
        return [f"{letter.origin}: {letter.reason}" for letter in self.letters]

    @property
    def ids(self):
        return [job["job_id"] for job in self.jobs]

    def totals(self):
        """The number of distinct runs, and their core-seconds."""
        runs = {(job["cluster"], job["ended_ms"], job["job_id"]): job for job in self.jobs}
        return len(runs), sum((run["cpus"] or 0) * (run["wall_s"] or 0) for run in runs.values())


def read(content, format_name=None, site=None, columns=None, **options):
    data = content.encode() if isinstance(content, str) else content
    columns = columns and tuple(columns.split(","))
    upload = Upload(
        "f", io.BytesIO(data), SiteConfig(**site or {}), EmptyLog(), columns=columns, **options
    )
    format_name = format_name or (columns and "sacct")
    reading = Reading(upload, [], [])

    async def take():
        named = format_name and format_named(format_name, formats())
        async for batch in take_in(upload, formats(), named, reading.letters.append):
            if batch.topic is JOBS:
                for value in batch.values:
                    JOBS.decode(value)
                    reading.jobs.append({"extra": None} | json.loads(value))

    asyncio.run(take())
    return reading


def has(job, /, **expected):
    assert {name: job[name] for name in expected} == expected
