"""Network-test samples."""

from streams.topic import Event, Name, Topic


class Sample(Event):
    source: Name


SAMPLES = Topic[Sample](
    "nettest.samples",
    Sample,
    ("source",),
    "Measured round trips and bandwidths.",
    retention_days=30,
)
