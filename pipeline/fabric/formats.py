"""The dumps of ibnetdiscover and iblinkinfo as a source of changes."""

from collections.abc import AsyncIterator, Callable, Iterator
from datetime import datetime
from functools import partial
from hashlib import blake2b
from zoneinfo import ZoneInfo

import orjson

from pipeline.fabric.compare import Observation
from pipeline.fabric.dumps import Dump, is_dump, read_dumps
from pipeline.fabric.events import CHANGES, MAX_DIGESTS, Details, FabricRecord, announced
from pipeline.fabric.history import last_look, was_loaded
from pipeline.fabric.iblinkinfo import is_link_list, read_link_lists
from pipeline.fabric.topology import Topology
from pipeline.fabric.tracker import Tracker
from pipeline.ingest.uploads import Format, Upload
from pipeline.site.aliases import fabric_of
from pipeline.site.stamps import horizon_ms
from pipeline.site.units import format_moment
from streams.clock import HOUR_MS, SKEW_MS
from streams.errors import BadInput
from streams.topic import ProducerBatch


def _ibnetdiscover(upload: Upload, known: Topology) -> Iterator[Dump]:
    for dump in read_dumps(upload.lines(), upload.reject):
        dump.identify(known.nodes)
        yield dump


def _iblinkinfo(upload: Upload, known: Topology) -> Iterator[Dump]:
    return read_link_lists(upload.lines(), upload.reject, known)


async def _read(
    dumps: Callable[[Upload, Topology], Iterator[Dump]], upload: Upload
) -> AsyncIterator[ProducerBatch]:
    tracker = await Tracker.load(upload.log, fabric_of(upload.site, upload.cluster))
    cluster = upload.cluster or tracker.fabric
    if len(upload.site.clusters) == 1:
        cluster = upload.cluster_for()
    zone = upload.zone_for(cluster)
    for dump in dumps(upload, tracker.topology):
        if not dump.nodes:
            raise BadInput("the dump has no nodes; the tool may have failed")
        dump.unfinished |= upload.damaged()
        seen = dump.observation(_time_of(dump.written, zone, upload.now_ms))
        try:
            records = await _records(upload, tracker, dump, seen, zone)
        except BadInput as refusal:
            upload.reject(dump.line, f"the dump is refused: {refusal}")
            continue
        if seen.at_ms > upload.now_ms + SKEW_MS:
            upload.notes["a dump from the future counts as now; check its clock and time zone"] += 1
        if lack := dump.lacks():
            kept = "what it shows was kept, and nothing is taken to be gone"
            upload.reject(None, f"the dump is cut short: {lack}; {kept}")
        elif note := dump.note():
            upload.notes[note] += 1
        upload.notes.update(f"the fabric changed: {change.kind}" for change in announced(records))
        upload.count(cluster, len(seen.nodes), seen.at_ms, timezone=zone)
        if records:
            yield CHANGES.encode(records)


def _time_of(written: datetime | None, zone: str, now_ms: int) -> int:
    """In the hour that the clocks repeat, a fresh dump is of the second pass."""
    if written is None:
        return now_ms
    zoned = written.replace(tzinfo=written.tzinfo or ZoneInfo(zone))
    first, second = (round(zoned.replace(fold=fold).timestamp() * 1000) for fold in (0, 1))
    return second if 0 <= now_ms - second < HOUR_MS else first


async def _records(
    upload: Upload, tracker: Tracker, dump: Dump, seen: Observation, zone: str
) -> list[FabricRecord]:
    """A header counts whole seconds, so dumps of the same time are told apart by their content."""
    known = tracker.topology
    if dump.written is None:
        return tracker.observe(seen)
    tracker.check_related(seen)
    content = sorted(n[:3] for n in seen.nodes), sorted(seen.links), sorted(seen.whole)
    digest = blake2b(orjson.dumps(content, default=tuple), digest_size=8).hexdigest()
    latest_ms = known.at_ms or 0
    before = known.dumps if seen.at_ms == latest_ms else []
    if before[-1:] == [digest]:
        return []
    if digest in before:
        raise BadInput("it is older than another of the same time, which was loaded after it")
    if latest_ms > (until_ms := horizon_ms(seen.at_ms, upload.now_ms)):
        latest_ms = await last_look(upload.log, tracker.fabric, until_ms)
    # Around a stamp from the future, the time alone does not show a dump that comes again.
    doubtful = seen.at_ms > upload.now_ms + SKEW_MS or latest_ms != (known.at_ms or 0)
    if doubtful and await was_loaded(upload.log, tracker.fabric, seen.at_ms, digest):
        raise BadInput("it is older than another, which was loaded after it")
    if seen.at_ms < latest_ms:
        raise BadInput(
            f"it is from {format_moment(seen.at_ms, zone)}, older than what is known of fabric "
            f"{tracker.fabric}, which is from {format_moment(latest_ms, zone)} ({zone})"
        )
    dumps = [*before, digest][-MAX_DIGESTS:]
    mark = Details(fabric=tracker.fabric, at_ms=seen.at_ms, dumps=dumps)
    return [*tracker.observe(seen), *tracker.add([mark])]


FORMATS = (
    Format("iblinkinfo", is_link_list, partial(_read, _iblinkinfo)),
    Format("ibnetdiscover", is_dump, partial(_read, _ibnetdiscover)),
)
