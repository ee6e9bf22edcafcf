"""The `mqtt` section of the configuration."""

from pydantic import Field

from streams.settings import Secret, Section, Tls


class MqttSettings(Section):
    host: str | None = Field(None, max_length=255, pattern=r"^[A-Za-z0-9_.:-]+$")
    """Set it to have `gridtide run` bridge this broker."""
    port: int | None = Field(None, ge=1, le=65_535)
    """By default 1883, or 8883 with TLS."""
    topic_prefix: str = Field("gridtide/", max_length=200, pattern=r"^[^#+\x00]+/$")
    client_id: str = Field("gridtide-bridge", min_length=1, max_length=200)
    """The broker keeps messages for the absent bridge under this name."""
    username: str | None = None
    password: Secret | None = None
    tls: Tls | None = None

    @property
    def address(self) -> tuple[str, int]:
        return self.host or "", self.port or (8883 if self.tls else 1883)
