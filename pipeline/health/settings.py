"""The `health` section of the configuration."""

from pydantic import Field

from pipeline.fabric.settings import ErrorLimits
from pipeline.site.clusters import SiteConfig
from streams.settings import Section


class HealthSettings(Section):
    uplink_loss: float = Field(0.05, gt=0, le=1)
    """The share of a leaf switch's uplink bandwidth whose loss degrades its hosts."""
    slow_factor: float = Field(1.5, gt=1, le=1000)
    """How many times slower than its peers a host or path must test to be blamed."""
    port_errors: ErrorLimits = ErrorLimits()


class HealthConfig(SiteConfig):
    health: HealthSettings = HealthSettings()
