"""The time by which a consumer dates its records, which one wrong clock does not move for good.

A clock that is set back was either ahead before, or is behind now. In the first case the stored
times must be mended, and in the second that would destroy them.
"""

from dataclasses import dataclass, replace
from typing import Self

from streams.clock import DAY_MS, HOUR_MS, SKEW_MS

PROOF_MS = HOUR_MS


@dataclass(frozen=True)
class TrustedTime:
    now_ms: int
    """The batch's time; or, while that is in doubt, the time before it was set back."""
    leap: tuple[int, int] = (0, 0)
    """The latest step forward, unless a longer one is still recent."""
    doubted_since_ms: int | None = None
    misdated_after_ms: int | None = None
    """Set in the batch that finds the clock to have been ahead. Later times become `now_ms`."""

    @property
    def due_ms(self) -> int | None:
        """When a clock that is in doubt will have proved itself."""
        return None if self.doubted_since_ms is None else self.doubted_since_ms + PROOF_MS

    def at(self, at_ms: int) -> Self:
        """A step back is believed at once if it undoes the leap, and otherwise once it lasts."""
        start, end = self.leap
        if at_ms >= self.now_ms - SKEW_MS:
            now_ms = max(at_ms, self.now_ms)
            recent = now_ms - end < min(end - start, DAY_MS)
            return type(self)(now_ms, self.leap if recent else (self.now_ms, now_ms))
        if start - SKEW_MS <= at_ms < end:
            return type(self)(at_ms, misdated_after_ms=at_ms)
        since_ms = at_ms if self.doubted_since_ms is None else min(at_ms, self.doubted_since_ms)
        if at_ms < since_ms + PROOF_MS:
            return replace(self, doubted_since_ms=since_ms, misdated_after_ms=None)
        # It may be wrong all the same, so it moves at most the last day of the history.
        return type(self)(at_ms, misdated_after_ms=max(at_ms, self.now_ms - DAY_MS))
