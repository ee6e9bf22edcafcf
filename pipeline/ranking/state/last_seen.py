"""Date reports by the site's clock, whatever their sources' clocks say."""

from zlib import crc32

from pipeline.ranking.events import Report
from streams.clock import DAY_MS
from streams.topic import Event

Subject = tuple[str, str]
"""A cluster with `hosts` or `jobs`; or no cluster, with a CE's id."""

REMEMBERED = 16
"""How many of a subject's reports are known when they are sent again."""


class LastSeen(Event):
    """The last report of a subject."""

    at_ms: int
    """By the site's clock."""
    source: str | None = None
    silent_after_s: float | None = None
    silent: bool = False
    stamp_ms: int | None = None
    """By the source's clock."""
    slow_ms: int = 0
    """By how much at least the source's clock is slow."""
    digests: tuple[int, ...] = ()
    """Of the source's latest reports."""

    @property
    def silent_ms(self) -> int | None:
        return self.at_ms + round(self.silent_after_s * 1000) if self.silent_after_s else None

    @property
    def listed_ms(self) -> int:
        """The time to compare with the times in the report."""
        return min(self.at_ms, self.stamp_ms or self.at_ms)


def digest_of(report: Report) -> int | None:
    """Only a report with a source and a time can be told from a new one that says the same."""
    if not report.source or report.at_ms is None:
        return None
    return crc32(report.model_dump_json(exclude_defaults=True).encode())


def stated_ms(report: Report, now_ms: int) -> int:
    """A clock that is ahead gains nothing."""
    return now_ms if report.at_ms is None else min(report.at_ms, now_ms)


class Dating:
    """It lasts for one batch, all of whose reports are known to have arrived after `since_ms`.

    A live report that is stamped before then shows by how much its source's clock is slow. Those
    of a backlog are stamped after the downtime began, so they show nothing and stay old.
    """

    def __init__(self, since_ms: int = 0) -> None:
        self._since_ms = since_ms
        self._first: dict[Subject, tuple[int, LastSeen | None]] = {}

    def outdated(self, old: LastSeen, report: Report, digest: int | None) -> bool:
        """A source may send a report again after a later one. Otherwise the log's order holds."""
        return digest in old.digests and report.at_ms != old.stamp_ms

    def seen(
        self,
        subject: Subject,
        old: LastSeen | None,
        report: Report,
        digest: int | None,
        now_ms: int,
    ) -> LastSeen:
        old = old if old and old.source == report.source else None
        digests = old.digests if old else ()
        if digest is not None and digest not in digests:
            digests = (*digests, digest)[-REMEMBERED:]
        at_ms, slow_ms = stated_ms(report, now_ms), 0
        if report.silent_after_s and report.at_ms is not None:
            if old and old.stamp_ms == report.at_ms:
                at_ms, slow_ms = old.at_ms, old.slow_ms
            else:
                first_ms, before = self._first.setdefault(subject, (report.at_ms, old))
                limit_ms = report.silent_after_s * 1000
                rushed = report.at_ms - first_ms > now_ms - self._since_ms + limit_ms
                slow_ms = 0 if rushed else self._lag_ms(first_ms, before, limit_ms)
                slow_ms = min(max(slow_ms, before.slow_ms if before else 0), now_ms - at_ms)
                at_ms = max(at_ms + slow_ms, before.at_ms if before else 0)
        return LastSeen(
            at_ms=at_ms,
            source=report.source,
            silent_after_s=report.silent_after_s,
            stamp_ms=report.at_ms,
            slow_ms=slow_ms,
            digests=digests,
        )

    def _lag_ms(self, stamp_ms: int, before: LastSeen | None, limit_ms: float) -> int:
        """Over a day is more likely an old file, unless it follows on from an earlier batch."""
        lag_ms = self._since_ms - stamp_ms
        follows = before and before.stamp_ms and 0 < stamp_ms - before.stamp_ms <= limit_ms
        return lag_ms if lag_ms <= DAY_MS or follows else 0


class DatingByStamps(Dating):
    """Revision 1 of the rules, which takes every source's clock to be right."""

    def outdated(self, old: LastSeen, report: Report, digest: int | None) -> bool:
        if not report.source or report.at_ms is None:
            return False
        return report.source == old.source and report.at_ms < old.at_ms

    def seen(
        self,
        subject: Subject,
        old: LastSeen | None,
        report: Report,
        digest: int | None,
        now_ms: int,
    ) -> LastSeen:
        at_ms = stated_ms(report, now_ms)
        return LastSeen(at_ms=at_ms, source=report.source, silent_after_s=report.silent_after_s)
