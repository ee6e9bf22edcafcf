"""The `accounting` section of the configuration."""

from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator

from pipeline.site.fields import Duration, Zone
from streams.settings import ConfigPath, KafkaSettings, Section
from streams.topic import Name


def _split_at(separator: str | None) -> BeforeValidator:
    return BeforeValidator(lambda text: text.split(separator) if isinstance(text, str) else text)


class JobSource(Section):
    cluster: Name | None = None
    """Overrides the records' own."""
    quiet_after: Duration | None = 86_400
    """After this long without a job, `status` calls the source quiet."""


class FollowedFiles(JobSource):
    path: ConfigPath
    """A file, a folder or a pattern with wildcards."""
    format: Name | None = None
    timezone: Zone | None = None
    columns: Annotated[tuple[str, ...], _split_at(",")] | None = None
    """For sacct output without a header."""
    every: Duration = 2

    @property
    def name(self) -> str:
        return f"jobs:{self.path}"


class SacctPoll(JobSource):
    command: Annotated[tuple[str, ...], _split_at(None), Field(min_length=1)] = ("sacct",)
    every: Duration = 60
    overlap: Duration = 3600
    """How far each poll reaches back into the last, for records that reach slurmdbd late."""
    backfill: Duration = 7 * 86_400
    """How far back the very first poll reaches."""
    timeout: Duration = 300

    @property
    def name(self) -> str:
        return f"sacct:{self.cluster}" if self.cluster else "sacct"


class JobcompTopic(JobSource):
    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")
    """As in Slurm's `JobCompParams=topic=`. It takes no prefix."""
    kafka: KafkaSettings | None = None
    """The broker, if it is not gridtide's own."""

    @property
    def name(self) -> str:
        return ":".join(filter(None, ("jobcomp", self.topic, self.cluster)))


class AccountingSettings(Section):
    follow: list[FollowedFiles] = []
    sacct: list[SacctPoll] = []
    jobcomp: list[JobcompTopic] = []

    @model_validator(mode="after")
    def _sources_differ(self) -> "AccountingSettings":
        """Each keeps its position under its name."""
        for group in (self.follow, self.sacct, self.jobcomp):
            names = [source.name for source in group]
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"two sources are both {twice[0]}; give each its path or cluster")
        return self
