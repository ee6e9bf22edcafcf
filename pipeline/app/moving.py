"""Export topics to a file, and import them."""

from collections.abc import Sequence
from typing import Any, BinaryIO

from pipeline.app.app import App
from pipeline.app.wiring import INPUTS, TOPICS, topic_named
from streams.replay.log_export import export_topics
from streams.replay.log_import import import_inputs, import_log, read_header


async def export_log(app: App, names: Sequence[str], out: BinaryIO) -> int:
    topics = dict.fromkeys(topic_named(name, app.config.kafka.topic_prefix) for name in names)
    return await export_topics(
        app.log, list(topics or TOPICS), out, whole=len(topics) in (0, len(TOPICS))
    )


async def import_file(
    app: App, source: BinaryIO, *, inputs_only: bool = False, speed: float | None = None
) -> list[dict[str, Any]]:
    """An export of every topic moves the site. Of any other, the input events are published."""
    header = read_header(source)
    if header.whole and not inputs_only and not speed:
        sent = await import_log(app.log, source, header, TOPICS)
    else:
        sent = await import_inputs(app.log, source, INPUTS, speed)
    return [{"topic": topic, "events": count} for topic, count in sorted(sent.items())]
