"""How the consumers' outputs would have differed under other settings."""

from collections import defaultdict
from collections.abc import Iterable

from streams.replay.rerun import Outcome, Rerun
from streams.topic import Event

FactKey = tuple[str, str]
"""A fact's kind and subject."""
FactValue = str | float | None


class _Facts:
    """What one run of the consumers has said so far."""

    def __init__(self) -> None:
        self.states: dict[FactKey, str] = {}
        self._parts: dict[FactKey, dict[str, float]] = defaultdict(dict)

    def take(self, events: Iterable[Event]) -> set[FactKey]:
        """Return the keys of the states that the events give."""
        states = {}
        for kind, subject, value in (fact for event in events for fact in event.facts()):
            if isinstance(value, str):
                states[kind, subject] = value
            else:
                self._parts[kind, subject] |= value
        self.states |= states
        return set(states)

    def totals(self) -> dict[FactKey, float]:
        return {key: round(sum(parts.values()), 6) for key, parts in self._parts.items()}


class Comparison:
    def __init__(self) -> None:
        self._recorded, self._other = _Facts(), _Facts()
        self._found: dict[FactKey, tuple[int | None, FactValue, FactValue]] = {}

    async def watch(self, rerun: Rerun, outcome: Outcome) -> None:
        """Keep, for each state, the last moment at which the two runs disagreed."""
        entry = outcome.recorded
        made = {output.topic: output.values for output in outcome.outputs}
        for topic in rerun.task.spec.outputs:
            touched = self._recorded.take(map(topic.decode, await rerun.recorded(entry, topic)))
            touched |= self._other.take(map(topic.decode, made.get(topic, ())))
            for key in touched:
                old, new = self._recorded.states.get(key), self._other.states.get(key)
                if old != new:
                    self._found[key] = entry.at_ms, old, new

    def differences(self) -> list[tuple[str, str, int | None, FactValue, FactValue]]:
        """Kind, subject, time, the recorded value and the other. Totals are compared at the end."""
        old, new = self._recorded.totals(), self._other.totals()
        for key in old.keys() | new.keys():
            if old.get(key, 0) != new.get(key, 0):
                self._found[key] = None, old.get(key), new.get(key)
        return [(*key, *found) for key, found in sorted(self._found.items())]
