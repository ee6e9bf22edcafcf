"""What an account is granted, and how that stands."""

from datetime import date

from pydantic import Field, model_validator

from pipeline.site.results import Result
from streams.settings import Section
from streams.topic import Name


class Grant(Section):
    """What an account may use on all clusters together, in the unit of charges."""

    account: Name
    granted: float = Field(ge=0, le=10**15)
    since: date = Field(date(1970, 1, 1), ge=date(1970, 1, 1))
    until: date = Field(date(2199, 1, 1), le=date(2199, 1, 1))
    """The first day that it no longer covers."""

    @model_validator(mode="after")
    def _has_days(self) -> "Grant":
        if self.until <= self.since:
            raise ValueError("until must be later than since")
        return self

    def covers(self, day: date) -> bool:
        return self.since <= day < self.until


class Budget(Result):
    """How one grant stands, in the unit of charges."""

    account: str
    since: date | None
    until: date | None
    granted: float
    used: float
    reserved: float
    left: float
    runs_out: date | None
