"""The `web` section of the configuration."""

from streams.settings import Section


class WebSettings(Section):
    port: int = 8080
