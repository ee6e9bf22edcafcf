"""Network-test samples."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from streams.topic import NO_NUL, Event, Name, TimeMs, Topic

MAX_ERROR_CHARS = 500

Microseconds = Annotated[float, Field(ge=1e-3, le=1e12)]
BytesPerSecond = Annotated[float, Field(ge=0, le=1e16)]


class Sample(Event):
    """One measurement between two endpoints, or of one collective operation.

    Samples are compared only if their tool, transport, test, size and participants are the same.
    """

    source: Name | None = None
    """`HOST:PORT` or `HOST`, or the host list of a run on more than two; null if unknown."""
    target: Name | None = None
    """Null if unknown, and for a collective."""
    size_bytes: int | None = Field(None, ge=0, lt=2**53)
    """The size of one message."""
    rtt_us: Microseconds | None = None
    """A round trip, or one whole collective: the median if the tool gives it, else the mean."""
    bandwidth_bytes_per_s: BytesPerSecond | None = None
    """Payload delivered. For a ping-pong it is 2 × size ÷ round trip."""
    at_ms: TimeMs | None = None
    """Without it, a sample is identified by its content and dated when it is first read."""
    cluster: Name | None = None
    tool: Name | None = None
    transport: Name | None = None
    test: Name | None = None
    """Such as `pingpong`, `stream`, `bcast_reduce` or `allreduce`."""
    rtt_min_us: Microseconds | None = None
    rtt_mean_us: Microseconds | None = None
    rtt_p99_us: Microseconds | None = None
    bus_bandwidth_bytes_per_s: BytesPerSecond | None = None
    """NCCL's figure for a collective, which can be held against a link's speed."""
    participants: int | None = Field(None, ge=1, le=10**8)
    """How many took part in a collective."""
    throttled: bool = False
    """The tool was told to limit its rate, so the result blames nobody."""
    error: str | None = Field(None, min_length=1, max_length=MAX_ERROR_CHARS, pattern=NO_NUL)
    """Why the test failed."""
    timed_out: bool = False
    """It failed because the path did not carry it in time."""
    document: Name | None = None
    """A hash of the result file, if that has no time of its own."""
    file: Name | None = None
    """The result file's name, which is no part of a sample's identity."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.rtt_us is None and self.bandwidth_bytes_per_s is None and self.error is None:
            raise ValueError("a sample needs rtt_us, bandwidth_bytes_per_s or error")
        return self


class LatestSample(Sample):
    """The latest sample of a series, with its counts and usual values. It is on no topic."""

    samples: int
    failures: int
    usual_rtt_us: float | None
    usual_bandwidth_bytes_per_s: float | None


SAMPLES = Topic[Sample](
    "nettest.samples",
    Sample,
    ("source",),
    "Measured round trips and bandwidths.",
    retention_days=30,
)


def pingpong_bandwidth(size_bytes: int, rtt_us: float) -> float | None:
    return 2e6 * size_bytes / rtt_us if size_bytes and rtt_us else None
