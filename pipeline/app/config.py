"""Every key of the configuration."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from pipeline.accounting.settings import AccountingSettings
from pipeline.accounting.usage_settings import UsageSettings
from pipeline.allocation.settings import AllocationSettings
from pipeline.app.web_settings import WebSettings
from pipeline.fabric.settings import FabricSettings
from pipeline.health.settings import HealthSettings
from pipeline.nettest.settings import NettestSettings
from pipeline.ranking.settings import RankingSettings
from pipeline.site.clusters import SiteConfig
from streams.consumer import ConsumerSpec
from streams.mqtt_settings import MqttSettings
from streams.settings import ConfigPath, KafkaSettings, StoreSettings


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

    @property
    def file(self) -> Path | None:
        return self._file

    def read_from(self, file: Path | None) -> Self:
        self._file = file
        return self

    def settings_of(self, spec: ConsumerSpec) -> dict[str, Any]:
        """The keys that a consumer reads, as the journal records them."""
        return self.model_dump(mode="json", include=set(spec.settings.model_fields))
