"""The `ranking` section of the configuration."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, field_validator, model_validator

from pipeline.site.clusters import SiteConfig
from pipeline.site.fields import Duration
from streams.errors import BadInput
from streams.settings import ConfigPath, Section, config_folder
from streams.topic import Name, Text

DEFAULT_PROFILE = "default"

CommandLine = Annotated[
    list[Text],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]


class Profile(Section):
    """A standing job, whose ranking is kept up to date on `ce.rankings`."""

    jdl: Text | None = None
    """The text. In the configuration, `file` may name a file that holds it."""
    vo: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_file(cls, given: Any) -> Any:
        """The journal records the text, so that a replay needs no file."""
        if isinstance(given, str):
            given = {"jdl": given}
        if not isinstance(given, dict):
            return given
        given = dict(given)
        jdl = given.get("jdl")
        if "file" in given and jdl:
            raise ValueError("give jdl or file, not both")
        if name := given.pop("file", jdl if isinstance(jdl, str) and "=" not in jdl else None):
            if not config_folder.get():
                raise ValueError("only a configuration file may name another file")
            path = TypeAdapter(ConfigPath).validate_python(str(name))
            try:
                given["jdl"] = path.read_text("utf-8-sig", "replace")
            except OSError as error:
                raise ValueError(f"cannot read {path}: {error.strerror}") from None
        return given

    @model_validator(mode="after")
    def _is_one_job(self) -> "Profile":
        if self.jdl is not None:
            from pipeline.ranking.jdl.parser import jobs_of

            try:
                jobs = jobs_of(self.jdl, self.vo)
            except BadInput as error:
                raise ValueError(str(error)) from None
            if len(jobs) != 1:
                raise ValueError(f"a profile is one job, and this JDL describes {len(jobs)}")
        return self


class Polled(Section):
    every: Duration = 30
    timeout: Duration = 60
    silent_after: Duration | None = None
    """By default three rounds and the time-out."""

    @property
    def silent_after_s(self) -> float:
        return self.silent_after or 3 * self.every + self.timeout

    @model_validator(mode="after")
    def _outlasts_a_round(self) -> "Polled":
        if self.silent_after_s <= self.every:
            raise ValueError("silent_after must be longer than every")
        return self


class Bdii(Polled):
    url: str = Field(pattern=r"^ldaps?://[^\s/]+/?$", max_length=200)
    glue: Literal[1, 2] = 1
    base: Name | None = None
    """By default `o=grid`, or for GLUE 2 `o=glue`."""
    every: Duration = 120
    ldapsearch: CommandLine = ["ldapsearch"]


class Slurm(Polled):
    cluster: Name | None = None
    sinfo: CommandLine = ["sinfo"]
    squeue: CommandLine = ["squeue"]
    scontrol: CommandLine | None = None
    """By default it is run as `sinfo` is, and from the same folder."""


class Condor(Polled):
    cluster: Name | None = None
    pool: str | None = Field(None, pattern=r"^\w\S{0,200}$")
    every: Duration = 60
    condor_status: CommandLine = ["condor_status"]


class RankingSettings(Section):
    profiles: dict[Name, Profile] = Field({}, max_length=1000)
    max_matches: int = Field(1000, ge=1, le=100_000)
    """How many of its best CEs a ranking on `ce.rankings` lists."""
    fault_delay: Duration = 3600
    """What the estimated response time rises by, at least, when half of a CE's hosts are down."""
    placement_memory: Duration = 900
    """For how long one of our placements counts, unless it ends or the scheduler lists it."""
    bdii: list[Bdii] = []
    slurm: list[Slurm] = []
    condor: list[Condor] = []

    @field_validator("bdii", "slurm", "condor", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, dict) else given

    def standing(self) -> dict[str, Profile]:
        return {DEFAULT_PROFILE: Profile()} | self.profiles


class RankConfig(SiteConfig):
    ranking: RankingSettings = RankingSettings()
