"""Poll `sacct` for the jobs that ended, in windows that overlap."""

import secrets
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from pipeline.accounting.formats import sacct
from pipeline.accounting.formats.shared.slurm_jobs import STATES
from pipeline.accounting.live.publishing import publish
from pipeline.accounting.settings import SacctPoll
from pipeline.ingest.uploads import Upload
from pipeline.site.clusters import SiteConfig
from streams.clock import now_ms
from streams.deadletters import DEAD_LETTERS
from streams.errors import BadInput
from streams.sources.commands import output_of
from streams.sources.runner import SourceContext
from streams.topic import ProducerBatch

WINDOW_S = 86_400
"""A longer stretch is asked for in parts, which slurmdbd answers without strain."""
SLACK_S = 60
ENVIRONMENT = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}


@dataclass
class _Position:
    """In epoch seconds."""

    answered_s: int
    """Up to when sacct has answered, by our clock."""
    latest_end_s: int
    """Up to when it is sure to have, by the scheduler's clock."""

    def resume_s(self, now_s: int, *, started: bool) -> int | None:
        """Where to go on, if that is known.

        Our clock may have been ahead and been set back, in plain sight or while we were stopped.
        """
        sure_s = self.latest_end_s if started or self.answered_s > now_s else self.answered_s
        return sure_s if sure_s <= now_s else None


def _position(stored: Any) -> _Position | None:
    """One number stands for both."""
    if stored is None:
        return None
    return _Position(stored, stored) if isinstance(stored, int) else _Position(**stored)


async def poll_sacct(settings: SacctPoll, site: SiteConfig, context: SourceContext) -> None:
    overlap, started = _OverlapFilter(), True
    memory: dict[type, Any] = {}
    async for _ in context.rounds(settings.every):
        now_s, position = now_ms() // 1000, _position(context.position)
        if position and (resume_s := position.resume_s(now_s, started=started)) is not None:
            since_s = resume_s - round(settings.overlap)
        else:
            since_s = now_s - round(settings.backfill)
            position = _Position(since_s, since_s)
        started = False
        for start_s, end_s in _windows(since_s, now_s):
            argv = [*settings.command, *_options(start_s, end_s)]
            async with output_of(argv, settings.timeout, ENVIRONMENT) as output:
                # An answer that cannot be read must not move the position.
                if not sacct.header_of(output.read(4096).decode(errors="replace")):
                    raise BadInput(f"{settings.command[0]} did not print sacct's header")
                output.seek(0)
                upload = Upload(
                    settings.name, output, site, context.log, settings.cluster, memory=memory
                )
                overlap.next_window()
                await publish(context, upload, sacct.FORMAT, overlap.unseen)
            ends_s = (min((one.last_ms or 0) // 1000, end_s) for one in upload.tallies.values())
            position = _Position(end_s, max([position.latest_end_s, *ends_s]))
            await context.deliver(position=asdict(position))


def _windows(since_s: int, until_s: int) -> Iterator[tuple[int, int]]:
    for start_s in range(since_s, max(until_s, since_s + 1), WINDOW_S):
        yield start_s, min(start_s + WINDOW_S, until_s)


def _options(start_s: int, end_s: int) -> list[str]:
    """Times count back from sacct's own clock, so neither its zone nor its drift matters."""
    now_s = now_ms() // 1000
    # Nothing in sacct's output is quoted. No job name can hold a separator drawn just now.
    separator = "\x1f" + "".join(secrets.choice("%+-./:=@") for _ in range(10)) + "\x1f"
    return [
        "--allusers",
        "--duplicates",
        "--parsable2",
        "--noconvert",
        f"--delimiter={separator}",
        f"--format={sacct.FIELDS}",
        f"--state={','.join(STATES)}",
        f"--starttime=now-{max(now_s - start_s, 0) + SLACK_S}",
        f"--endtime=now-{max(now_s - end_s, 0)}",
    ]


class _OverlapFilter:
    """Leaves out what the last window had, so that the overlap does not fill the log."""

    def __init__(self) -> None:
        self._last: set[int] = set()
        self._this: set[int] = set()

    def next_window(self) -> None:
        self._last, self._this = self._this, set()

    def unseen(self, batch: ProducerBatch) -> ProducerBatch:
        if batch.topic is DEAD_LETTERS:  # their lines, times and separators differ each time
            letters = map(DEAD_LETTERS.decode, batch.values)
            hashes = [hash((each.reason, *each.payload.split("\x1f")[::2])) for each in letters]
        else:
            hashes = list(map(hash, batch.values))
        self._this.update(hashes)
        return batch.pick([row for row, hashed in enumerate(hashes) if hashed not in self._last])
