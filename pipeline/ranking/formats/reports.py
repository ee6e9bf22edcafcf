"""What the readers share. Each yields reports, whose lists may be of any length until sent."""

import io
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, cast

from pydantic import ValidationError

from pipeline.ingest.uploads import Format, Upload
from pipeline.ranking.events import CE_STATE, CeEvent, CeState, HostListing, JobListing
from pipeline.site.hostlists import MAX_HOSTS, count_hosts
from streams.errors import explain
from streams.topic import ProducerBatch

PART_BYTES = 2**20
BATCH_BYTES = 4 * 2**20
CLUSTER_LINE = re.compile(r"\s*CLUSTER: *([^\s|;,]+)[\s|;,]*$")
"""What Slurm prints before each cluster's part when it is asked with `-M`."""

ParsedReport = CeState | HostListing | JobListing
ReportReader = Callable[[Upload], Iterator[ParsedReport]]
"""A generator: it reads only as it is iterated, which a live source does in a thread."""


@contextmanager
def rejecting(upload: Upload, line: int | None, payload: str = "") -> Iterator[None]:
    """A record that cannot be built is rejected, and reading goes on."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        reason = explain(error) if isinstance(error, ValidationError) else str(error)
        upload.reject(line, _storable(reason), _storable(payload))


def start_of(upload: Upload) -> str:
    """The first of the text, which stays to be read."""
    return cast(io.BufferedReader, upload.stream).peek().decode("utf-8-sig", "replace")


def remark(text: Any) -> str | None:
    """Free text, which is no reason to reject a record."""
    return _storable(text[:1000]).strip() or None if isinstance(text, str) else None


def _storable(text: str) -> str:
    return text.replace("\0", "").encode(errors="replace").decode()


def items_of(listing: HostListing | JobListing) -> dict[str, Any]:
    if isinstance(listing, HostListing):
        return {host.name: host for host in listing.hosts}
    return {job.job_id: job for job in listing.jobs}


def in_parts(event: CeEvent) -> Iterator[CeEvent]:
    """A long list becomes several events, each of which speaks of one range of names."""
    if not isinstance(event, HostListing | JobListing):
        yield event
        return
    part: list[Any] = []
    after = last = None
    size = hosts = 0
    for name, item in sorted(items_of(event).items()):
        more_hosts = count_hosts(getattr(item, "hosts", None) or "")
        if part and (size > PART_BYTES or hosts + more_hosts > MAX_HOSTS):
            changes = {event.kind: part, "after": after, "through": last, "gone": []}
            yield event.model_copy(update=changes)
            part, after, size, hosts = [], last, 0, 0
        part.append(item)
        last, size, hosts = name, size + len(item.model_dump_json()), hosts + more_hosts
    yield event.model_copy(update={event.kind: part, "after": after})


def batches(events: Iterable[CeEvent]) -> Iterator[ProducerBatch]:
    keys: list[bytes] = []
    values: list[bytes] = []
    size = 0
    for event in chain.from_iterable(map(in_parts, events)):
        keys.append(CE_STATE.key_of(event))
        values.append(event.model_dump_json().encode())
        if (size := size + len(values[-1])) > BATCH_BYTES:
            yield ProducerBatch(CE_STATE, keys, values)
            keys, values, size = [], [], 0
    yield ProducerBatch(CE_STATE, keys, values)


def report_format(name: str, recognise: Callable[[str], bool], reader: ReportReader) -> Format:
    def counted(upload: Upload) -> Iterator[ParsedReport]:
        for report in reader(upload):
            if isinstance(report, CeState):
                upload.count(report.cluster, 1)
                yield report
            else:
                upload.count(report.cluster, len(items_of(report)), report.at_ms)
                # What a damaged list leaves out may well be there.
                yield report.model_copy(update={"changes_only": bool(upload.rejected)})

    async def read(upload: Upload) -> AsyncIterator[ProducerBatch]:
        for batch in batches(counted(upload)):
            yield batch

    return Format(name, recognise, read)
