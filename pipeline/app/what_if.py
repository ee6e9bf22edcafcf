"""How rankings, placements, charges and host health would have differed under other settings."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pipeline.accounting.events import AccountCharges
from pipeline.app.app import App
from pipeline.app.config.model import Config
from pipeline.app.replay import Advance, beside
from pipeline.health.events import HostHealth
from pipeline.ranking.events import Ranking
from pipeline.site.hostlists import fold_hosts
from pipeline.site.placements import Allocation
from streams.replay.rerun import Outcome, Rerun
from streams.topic import Event

Subject = tuple[str, str]


class Story:
    """What one run of the consumers has said so far."""

    def __init__(self) -> None:
        self.facts: dict[Subject, str] = {}
        self._days: dict[str, dict[str, float]] = defaultdict(dict)

    def hear(self, events: Iterable[Event]) -> set[Subject]:
        told: dict[Subject, str] = {}
        for event in events:
            if isinstance(event, Ranking):
                order = (f"{match.ce} ({match.rank:g})" for match in event.matches)
                told["ranking", event.profile] = ", ".join(order) or "no match"
            elif isinstance(event, HostHealth):
                told["host", f"{event.cluster}/{event.host}"] = event.status
            elif isinstance(event, Allocation) and event.status == "placed":
                hosts = fold_hosts(placement.host for placement in event.placements)
                told["placement", event.id] = f"{event.ce}: {hosts}"
            elif isinstance(event, Allocation) and event.status in ("waiting", "refused"):
                told["placement", event.id] = event.status
            elif isinstance(event, AccountCharges):
                self._days[f"{event.cluster}/{event.account or '-'}"] |= event.days
        self.facts |= told
        return set(told)

    def charges(self) -> dict[str, float]:
        return {account: round(sum(days.values()), 6) for account, days in self._days.items()}


class Comparison:
    def __init__(self) -> None:
        self._recorded, self._other = Story(), Story()
        self._differences: dict[Subject, tuple[int | None, object, object]] = {}

    async def watch(self, rerun: Rerun, outcome: Outcome) -> None:
        """Keep, for each subject, the last moment at which the two stories disagreed."""
        entry = outcome.recorded
        made = {batch.topic: batch.values for batch in outcome.outputs}
        for topic in rerun.task.spec.outputs:
            touched = self._recorded.hear(map(topic.decode, await rerun.recorded(entry, topic)))
            touched |= self._other.hear(map(topic.decode, made.get(topic, ())))
            for subject in touched:
                old, new = self._recorded.facts.get(subject), self._other.facts.get(subject)
                if old != new:
                    self._differences[subject] = entry.at_ms, old, new

    def rows(self) -> list[dict[str, Any]]:
        old, new = self._recorded.charges(), self._other.charges()
        for account in old.keys() | new.keys():
            if old.get(account, 0) != new.get(account, 0):
                self._differences["charge", account] = None, old.get(account), new.get(account)
        return [
            {"kind": kind, "subject": subject, "at_ms": at_ms, "recorded": was, "what_if": would}
            for (kind, subject), (at_ms, was, would) in sorted(self._differences.items())
        ]


async def what_if(
    app: App,
    other: Config,
    into: str | None = None,
    until_ms: int | None = None,
    advance: Advance = lambda done, total: None,
) -> list[dict[str, Any]]:
    """Run each consumer's recorded inputs under the other configuration, from the start."""
    comparison = Comparison()
    async with beside(app, into, until_ms, advance, "a what-if") as planned:
        for one in planned:
            await one.rebuild(other.settings_of(one.spec), comparison.watch)
    return comparison.rows()
