"""What a file format is given, and how it reports what it did not deliver."""

import codecs
import io
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from pipeline.site.clusters import SiteConfig
from streams.clock import now_ms
from streams.deadletters import DeadLetter, dead_letter
from streams.errors import BadInput
from streams.log.protocols import Log
from streams.topic import ProducerBatch

MAX_LINE_CHARS = 2**20
NOT_UTF8 = "it is not UTF-8 text throughout"

_ESCAPE_AND_NOTE = "gridtide.escape"
_being_read: ContextVar[Counter[str]] = ContextVar("being_read")


def _escape_and_note(error: UnicodeError) -> tuple[str | bytes, int]:
    assert isinstance(error, UnicodeDecodeError)
    notes = _being_read.get(Counter())
    if not (note := next((one for one in notes if one.startswith(NOT_UTF8)), None)):
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        note = (
            f"{NOT_UTF8}. Other bytes are kept escaped, as in {repr(bytes(near))[1:]}; "
            "if names are among them, save the file as UTF-8 and load it again"
        )
    notes[note] += 1
    return codecs.backslashreplace_errors(error)


codecs.register_error(_ESCAPE_AND_NOTE, _escape_and_note)


@dataclass
class ClusterSummary:
    """What an upload held for one cluster."""

    timezone: str | None
    records: int = 0
    first_ms: int | None = None
    last_ms: int | None = None


@dataclass
class Upload:
    """One file, or one command's output, on its way to the log."""

    name: str
    stream: BinaryIO
    """Already decompressed. It may be a pipe, so read it once, in order."""
    site: SiteConfig
    """The whole configuration, of which an area sees the shared keys."""
    log: Log
    """For a format that compares with what is there. The format does not publish."""
    cluster: str | None = None
    timezone: str | None = None
    columns: tuple[str, ...] | None = None
    origin: Callable[[int], str] | None = None
    """For a part of something longer: where one of its lines stands in the whole."""
    memory: dict[type, Any] = field(default_factory=dict)
    """What a format has learnt from the log. A live source gives each of its uploads the same."""
    now_ms: int = field(default_factory=now_ms)
    format: "Format | None" = None
    rejected: int = 0
    passed_over: Counter[str] = field(default_factory=Counter)
    """Records that are not errors and give no event, counted by reason."""
    notes: Counter[str] = field(default_factory=Counter)
    """What the user should know of records that were kept, such as a value left out."""
    damaged: Callable[[], bool] = lambda: False
    """Whether the stream has ended early, so that its last line may be half a record."""
    tallies: dict[str | None, ClusterSummary] = field(default_factory=dict)
    _letters: list[DeadLetter] = field(default_factory=list)

    def text(self) -> io.TextIOWrapper:
        """Real logs have stray bytes in free text, so those are escaped, with a note."""
        _being_read.set(self.notes)
        return io.TextIOWrapper(self.stream, encoding="utf-8-sig", errors=_ESCAPE_AND_NOTE)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines, each with its end if it has one."""
        text = self.text()
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARS), ""), 1):
            if len(line) == MAX_LINE_CHARS:
                raise BadInput(f"the line is longer than {MAX_LINE_CHARS:,} characters", number)
            yield number, line

    def cluster_for(self, own: str | None = None) -> str:
        return self.site.cluster_for(self.cluster, own)

    def zone_for(self, cluster: str) -> str:
        return self.timezone or self.site.zone_of(cluster)

    def reject(self, line: int | None, reason: str, payload: str | bytes = b"") -> None:
        """Report a bad record, which becomes a dead letter, and go on."""
        self.rejected += 1
        origin = self.name
        if line:
            origin = self.origin(line) if self.origin else f"{self.name}:{line}"
        raw = payload.encode() if isinstance(payload, str) else payload
        self._letters.append(dead_letter(origin, reason, raw, self.now_ms))

    @contextmanager
    def until_refused(self) -> Iterator[None]:
        """`BadInput` ends the block and becomes a dead letter. What was read before it stands."""
        try:
            yield
        except BadInput as error:
            self.reject(error.line, str(error))

    def take_letters(self) -> list[DeadLetter]:
        """The rejections since the last call."""
        letters, self._letters = self._letters, []
        return letters

    def count(
        self, cluster: str | None, records: int, *times_ms: int | None, timezone: str | None = None
    ) -> None:
        """Add delivered records, and the times that they span, to the summary."""
        tally = self.tallies.setdefault(cluster, ClusterSummary(timezone))
        tally.records += records
        known = [at for at in (tally.first_ms, tally.last_ms, *times_ms) if at is not None]
        tally.first_ms, tally.last_ms = min(known, default=None), max(known, default=None)


@dataclass(frozen=True)
class Format:
    name: str
    recognise: Callable[[str], bool]
    """Whether a file that starts with this text is in the format.

    It is given 64 KiB, and up to 16 MiB if no format knows those.
    """
    read: Callable[[Upload], AsyncIterator[ProducerBatch]]
    """Yield events in producer batches of bounded size. `BadInput` refuses the rest of the file."""
    record_end: bytes | None = rb"\n"
    """For a followed file, the pattern that ends a record; None if it can only be read whole."""
    header: Callable[[str], Sequence[str]] = lambda head: ()
    """The lines at a followed file's start without which its later lines cannot be read."""
    reads_prompts: bool = False
    """The command after a prompt tells it something, so prompts are left in place."""


RawRecord = dict[str, Any]
"""What a format made of one record. Its values may be of any type."""

PIECE_CHARS = 2**20
CUT_SHORT = "it is cut short: the file ends in the middle of this record"


def text_pieces(upload: Upload) -> Iterator[str]:
    return iter(partial(upload.text().read, PIECE_CHARS), "")


def head_and_pieces(upload: Upload) -> tuple[str, Iterator[str]]:
    """The first piece of the text, and all of them."""
    pieces = text_pieces(upload)
    head = next(pieces, "")
    return head, chain([head], pieces)
