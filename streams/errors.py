"""Every error that a user is meant to read, with the exit status that it causes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class GridtideError(Exception):
    """The message is a complete explanation; no traceback is shown with it."""

    exit_status = 1

    def as_json(self) -> dict[str, Any]:
        """The client makes the same error of it, on the other side of HTTP."""
        fields = {"error": str(self), "kind": type(self).__name__, **vars(self)}
        return {
            name: value.encode(errors="backslashreplace").decode()
            if isinstance(value, str)
            else value
            for name, value in fields.items()
            if value is not None
        }


class BadInput(GridtideError):
    """A file, an event or a request cannot be used as it is."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line

    def in_file(self, name: str) -> "BadInput":
        line = None if str(self).startswith("line ") else self.line
        return BadInput(f"{name}{f':{line}' if line else ''}: {self}", self.line)


class NotFound(BadInput):
    """Nothing has the id that was given."""


class Damaged(GridtideError):
    """The log and the store no longer agree, and going on would lose or repeat events."""


class RecordsGone(Damaged):
    """The log lacks records that it had. A former leader may say so falsely."""


class Detached(Damaged):
    """The store came from a replay and does not follow this log. It can only be read."""


class BadConfig(GridtideError):
    """The configuration or the command line is wrong. The message names the key."""

    exit_status = 2


class BadArgument(BadConfig):
    """One argument of a command is wrong. The command line names it, and any `other`, by option."""

    def __init__(self, argument: str, reason: str) -> None:
        super().__init__(argument, reason)
        self.argument, self.reason = argument, reason

    def __str__(self) -> str:
        return f"{self.argument}: {self.reason}"


class Unconfirmed(BadConfig):
    """The command does nothing without `yes`. The message is the question to answer."""


class Unreachable(GridtideError):
    """A dependency is away. The same call may succeed later."""

    exit_status = 3


def explain(error: "ValidationError") -> str:
    return summarise(error.errors(include_url=False, include_input=False))


def summarise(faults: Sequence[Mapping[str, Any]]) -> str:
    """Say on one line which fields failed validation, and why."""
    reasons = []
    for fault in faults[:3]:
        field = ".".join(str(part)[:80] for part in fault["loc"])
        message = fault["msg"].removeprefix("Value error, ")[:300]
        reasons.append(f"{field}: {message}" if field else message)
    if len(faults) > 3:
        reasons.append(f"and {len(faults) - 3} more")
    return "; ".join(reasons)
