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
from streams.settings import ConfigPath, KafkaSettings, MqttSettings, Secret, Section, StoreSettings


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

    @property
    def file(self) -> Path | None:
        return self._file

    def read_from(self, file: Path | None, text: bytes) -> Self:
        self._file, self._text = file and file.absolute(), text
        return self

    def was_edited(self) -> bool:
        return bool(self._file and self._file.is_file() and self._file.read_bytes() != self._text)

    def settings_of(self, spec: ConsumerSpec) -> dict[str, Any]:
        """The keys that a consumer reads, as the journal records them."""
        return self.model_dump(mode="json", include=set(spec.settings.model_fields))
