"""Every key of the configuration."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from pipeline.accounting.settings import AccountingSettings
from pipeline.accounting.usage.settings import UsageSettings
from pipeline.allocation.settings import AllocationSettings
from pipeline.fabric.settings import FabricSettings
from pipeline.health.settings import HealthSettings
from pipeline.nettest.settings import NettestSettings
from pipeline.ranking.settings import RankingSettings
from pipeline.site.clusters import SiteConfig
from streams.consumer import ConsumerSpec
from streams.runtime.journal import digest
from streams.settings import ConfigPath, KafkaSettings, MqttSettings, Secret, Section, StoreSettings

Settings = dict[str, Any]
"""The keys that the whole site shares, as plain values."""

SHARED_KEYS = ("timezone", "clusters", "usage", "health", "ranking", "allocation")
OWN_KEYS: dict[str, Any] = {
    "ranking": dict.fromkeys(("bdii", "slurm", "condor")),
    "usage": {"apel": {"outgoing": None}},
}
"""Those within the shared ones that name programs, paths or servers. The log never gives them."""


def without_own_keys(values: Any, own: dict[str, Any] = OWN_KEYS) -> Any:
    if not isinstance(values, dict):
        return values
    kept = {key: value for key, value in values.items() if own.get(key, {}) is not None}
    return kept | {key: without_own_keys(kept[key], own[key]) for key in kept.keys() & own.keys()}


def shared_part(values: Settings) -> Settings:
    return {key: value for key, value in without_own_keys(values).items() if key in SHARED_KEYS}


def _with_own_keys(shared: Any, given: Any, own: dict[str, Any]) -> Any:
    if shared is None or given is None:
        return shared
    changes = {
        key: _with_own_keys(getattr(shared, key), getattr(given, key), within)
        if within
        else getattr(given, key)
        for key, within in own.items()
    }
    return shared.model_copy(update=changes)


class WebSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65_535)
    token: Secret | None = None
    """Needed to listen beyond loopback. Once set, it is always asked for."""


class Config(SiteConfig):
    data_dir: ConfigPath = Field(Path("gridtide-data"), validate_default=True)
    log_format: Literal["text", "json"] = "text"
    kafka: KafkaSettings = KafkaSettings()
    store: StoreSettings = StoreSettings()
    mqtt: MqttSettings = MqttSettings()
    web: WebSettings = WebSettings()
    accounting: AccountingSettings = AccountingSettings()
    usage: UsageSettings = UsageSettings()
    fabric: FabricSettings = FabricSettings()
    nettest: NettestSettings = NettestSettings()
    health: HealthSettings = HealthSettings()
    ranking: RankingSettings = RankingSettings()
    allocation: AllocationSettings = AllocationSettings()
    _file: Path | None = None
    _text: bytes = b""
    _file_digest: str | None = None
    _variables: dict[str, str] | None = None
    _settings: Settings | None = None

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def file_digest(self) -> str | None:
        """That of the file's shared keys and the JDL that they name, without the environment."""
        return self._file_digest

    @property
    def variables(self) -> dict[str, str]:
        """Those of the environment that override shared keys."""
        return self._variables or {}

    def overridden_by(self, variables: dict[str, str]) -> Self:
        self._variables = variables
        return self

    def read_from(self, file: Path, text: bytes, written: str) -> Self:
        jobs = [profile.jdl for profile in self.ranking.profiles.values()]
        self._file, self._text = file.absolute(), text
        self._file_digest = digest([written.encode(), repr(jobs).encode()])
        return self

    def was_edited(self) -> bool:
        return bool(self._file and self._file.is_file() and self._file.read_bytes() != self._text)

    @property
    def names_a_site(self) -> bool:
        """Whether it has a file, a server or data, and is not just some folder's defaults."""
        named = self.file or self.kafka.bootstrap_servers or self.store.url or self.store.folder
        try:
            return bool(named) or any(one.suffix == ".sqlite" for one in self.data_dir.iterdir())
        except OSError as error:  # opening it will say what else is wrong
            return not isinstance(error, FileNotFoundError)

    @property
    def has_settings(self) -> bool:
        return not self.model_fields_set.isdisjoint(SHARED_KEYS)

    @property
    def settings(self) -> Settings:
        if self._settings is None:
            self._settings = shared_part(self.model_dump(mode="json", include=set(SHARED_KEYS)))
        return self._settings

    def settings_of(self, spec: ConsumerSpec) -> Settings:
        """The keys that a consumer reads, as the journal records them."""
        return {key: self.settings[key] for key in spec.settings.model_fields}

    def with_settings(self, settings: Settings) -> "Config":
        """This process's programs, paths, secrets and connections, with the site's settings."""
        if settings == self.settings:
            return self
        shared = Config.model_validate(shared_part(settings))
        merged = _with_own_keys(shared, self, OWN_KEYS)
        config = self.model_copy(update={key: getattr(merged, key) for key in SHARED_KEYS})
        config._settings = shared.settings
        return config
