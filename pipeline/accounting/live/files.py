"""Accounting files, followed as they grow."""

import io
from functools import partial
from typing import Any

from pipeline.accounting.formats import FORMATS
from pipeline.accounting.live.publishing import publish
from pipeline.accounting.settings import FollowedFiles
from pipeline.ingest.json_items import in_lines
from pipeline.ingest.recognition import format_named, head_text, recognise
from pipeline.ingest.uploads import Format, Upload
from pipeline.site.clusters import SiteConfig
from streams.errors import BadInput
from streams.sources.follow import LINE_END, Addition, follow
from streams.sources.runner import SourceContext


async def follow_files(settings: FollowedFiles, site: SiteConfig, context: SourceContext) -> None:
    memory: dict[type, Any] = {}

    async def take(addition: Addition) -> None:
        known = _format(settings, addition.head)
        header = known.header(head_text(addition.head)) if known and addition.lines_before else ()
        stream = addition.stream
        if header:
            stream = io.BytesIO("\n".join([*header, ""]).encode() + stream.read())
        excerpt = Upload(
            str(addition.path),
            stream,
            site,
            context.log,
            settings.cluster,
            settings.timezone,
            settings.columns,
            origin=lambda line: f"{addition.path}:{line - len(header) + addition.lines_before}",
            memory=memory,
        )
        await publish(context, excerpt, known)

    await follow(context, settings.path, settings.every, partial(_record_end, settings), take)


def _format(settings: FollowedFiles, head: bytes) -> Format | None:
    name = settings.format or (settings.columns and "sacct")
    named = format_named(name, FORMATS) if name else None
    try:
        return recognise(head, FORMATS, named, headless=bool(settings.columns))
    except BadInput:
        return None


def _record_end(settings: FollowedFiles, head: bytes) -> bytes | None:
    """A file that is not recognised yet counts as a document, so that none of it is used up."""
    known = _format(settings, head)
    if known is None:
        return None if LINE_END in head else LINE_END
    return known.record_end if in_lines(head_text(head)) else None
