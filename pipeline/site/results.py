"""What a query returns."""

from typing import Any

from streams.topic import Event

Row = dict[str, Any]


class Result(Event):
    """One row of an answer. A field that was not given does not apply, and is not in its JSON."""

    def as_json(self) -> Row:
        return self.model_dump(mode="json", exclude_unset=True, by_alias=True)


def as_json(value: Any) -> Any:
    """An answer, which may be a list or an event, in plain values."""
    if isinstance(value, list):
        return [one if type(one) is dict else as_json(one) for one in value]
    if isinstance(value, Result):
        return value.as_json()
    return value.model_dump(mode="json") if isinstance(value, Event) else value
