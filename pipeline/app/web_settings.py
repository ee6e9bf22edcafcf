"""The `web` section of the configuration."""

from pydantic import Field

from streams.settings import Secret, Section


class WebSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65_535)
    token: Secret | None = None
    """Needed to listen beyond loopback. Once set, it is always asked for."""
