"""The `nettest` section of the configuration."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pipeline.nettest.endpoints import DEFAULT_PORT, expand_endpoints
from pipeline.site.fields import Duration, Size
from streams.settings import Secret, Section, Tls
from streams.topic import Name

MAX_SIZE_BYTES = 16 * 2**20
MAX_TEST_S = 10
MAX_TIMEOUT_S = 30
MIN_KEY_CHARS = 16

Transport = Literal["tcp", "rdma"]


def _peers(text: str) -> str:
    expand_endpoints([text], DEFAULT_PORT)
    return text


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _probe_size(size: int) -> int:
    if not 1 <= size <= MAX_SIZE_BYTES:
        raise ValueError(f"a message has from 1 byte to {MAX_SIZE_BYTES // 2**20} MiB")
    return size


ProbeSize = Annotated[Size, AfterValidator(_probe_size)]
_Listed = BeforeValidator(_as_list)


class RdmaSettings(Section):
    device: Name | None = None
    """By default, the first that has an active port."""
    port: int | None = Field(None, ge=1, le=255)
    gid_index: int | None = Field(None, ge=0, le=255)
    """For RoCE. By default, the last GID that is an IPv4 address."""


class H2oCluster(Section):
    url: str = Field(pattern=r"^https?://[^/@\s]+(/\S*)?$")
    cluster: Name | None = None
    every: Duration = 900
    username: str | None = None
    password: Secret | None = None
    tls: Tls = Tls()


class NettestSettings(Section):
    listen: Name = "127.0.0.1"
    port: int = Field(DEFAULT_PORT, ge=0, le=65_535)
    key: Secret | None = None
    peers: Annotated[list[Annotated[str, AfterValidator(_peers)]], _Listed] = []
    """Host lists, each with an optional port: all that an agent may probe, and a sweep tests."""
    max_connections: int = Field(64, ge=2, le=1024)
    rdma: RdmaSettings = RdmaSettings()

    cluster: Name | None = None
    every: Duration | None = None
    """Set it to have `gridtide run` sweep the peers."""
    transports: Annotated[list[Transport], _Listed, Field(min_length=1)] = ["tcp"]
    sizes: Annotated[list[ProbeSize], _Listed, Field(min_length=1)] = [1, 2**10, 2**20]
    stream: bool = False
    """Also measure one-way bulk bandwidth."""
    duration: Annotated[Duration, Field(le=MAX_TEST_S)] = 0.1
    timeout: Annotated[Duration, Field(le=MAX_TIMEOUT_S)] = 5
    max_pairs: int = Field(20_000, ge=1)

    h2o: Annotated[list[H2oCluster], _Listed] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.key and len(self.key.get_secret_value()) < MIN_KEY_CHARS:
            raise ValueError(f"the key needs at least {MIN_KEY_CHARS} characters")
        if self.every and not self.peers:
            raise ValueError("`every` needs `peers`, the agents to test")
        return self

    def endpoints(self) -> list[str]:
        return expand_endpoints(self.peers, self.port or DEFAULT_PORT)

    def secret(self) -> bytes:
        return self.key.get_secret_value().encode() if self.key else b""
