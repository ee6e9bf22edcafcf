"""The `fabric` section of the configuration, and the limits on a port's errors."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, TypeAdapter

from pipeline.site.fields import Duration, Size
from streams.settings import ConfigPath, Secret, Section
from streams.topic import Name


def _check_key(key: SecretStr) -> SecretStr:
    try:
        fits = 0 <= int(key.get_secret_value(), 0) < 2**64
    except ValueError:
        fits = False
    if not fits:
        raise ValueError("must be a 64-bit number, such as 0x1234abcd")
    return key


class Collector(Section):
    """One live fabric, and the local port through which it is asked."""

    cluster: Name | None = None
    """A cluster on that fabric; by default the only one."""
    device: str | None = Field(None, pattern=r"^[\w.-]{1,19}$")
    port: int | None = Field(None, ge=0, le=254)
    max_hops: int = Field(63, ge=1, le=63)
    node_name_map: ConfigPath | None = None
    m_key: Annotated[Secret, AfterValidator(_check_key)] | None = None
    guid2mkey: ConfigPath | None = None
    hint_every: Duration = 1
    sweep_every: Duration = 30
    rediscover_every: Duration = 600
    counters: bool = True
    quiet_bytes_per_s: Size = 10_000
    max_mads_per_s: int = Field(20_000, ge=10)
    outstanding: int = Field(4, ge=1, le=8)
    timeout: Duration = Field(0.2, le=10)
    retries: int = Field(2, ge=0, le=10)


def _switched(value: object) -> object:
    """In place of a mapping, true stands for its defaults and false for none."""
    if isinstance(value, bool | str):
        return {} if TypeAdapter(bool).validate_python(value) else None
    return value


def _one_or_many(value: object) -> object:
    value = _switched(value)
    return [value] if isinstance(value, dict) else value or []


class LocalPorts(Section):
    cluster: Name | None = None
    host: Name | None = None
    """By default this machine's name, without its domain."""


class FabricSettings(Section):
    discovery: Annotated[list[Collector], BeforeValidator(_one_or_many)] = []
    local_ports: Annotated[LocalPorts | None, BeforeValidator(_switched)] = None


PerHour = Annotated[float, Field(ge=0, le=1e15)] | None


class ErrorLimits(Section):
    """How many errors an hour a sound port may count. Null is no limit."""

    symbol_errors: PerHour = 120
    link_recoveries: PerHour = 10
    receive_errors: PerHour = 60
    link_integrity_errors: PerHour = 10
    buffer_overruns: PerHour = 10
    remote_physical_errors: PerHour = None
    relay_errors: PerHour = None
    send_discards: PerHour = None
    clear_after: Duration = 600
