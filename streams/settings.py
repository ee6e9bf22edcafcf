"""The building blocks of the configuration, and the sections for the log, the store and MQTT."""

import ssl
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

from streams.errors import BadConfig, explain
from streams.topic import DEFAULT_PARTITIONS

config_folder: ContextVar[Path | None] = ContextVar("config_folder", default=None)
"""Set only while a process reads its own configuration."""


def _beside_config(path: Path) -> Path:
    return ((config_folder.get() or Path()) / path.expanduser()).absolute()


def _read_secret(value: object) -> object:
    if isinstance(value, dict) and set(value) == {"file"}:
        path = _beside_config(Path(str(value["file"])))
        try:
            return path.read_text().strip()
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}") from None
    return value


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
"""A path; a relative one starts at the configuration file."""
Secret = Annotated[SecretStr, BeforeValidator(_read_secret)]
"""A value that is never printed: given as it is, or as `{file: PATH}`."""


def _blankable(field: FieldInfo | None) -> bool:
    return field is not None and isinstance(field.default, BaseModel | dict | list | tuple)


class Section(BaseModel):
    """A part of the configuration, in which an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_is_default(cls, values: object) -> object:
        """In YAML a key with nothing under it is null. That means its defaults."""
        if not isinstance(values, dict):
            return {} if values is None else values
        fields = cls.model_fields
        return {k: v for k, v in values.items() if v is not None or not _blankable(fields.get(k))}

    def replacing(self, **options: object) -> Self:
        """With those of a command's options that were given in place of their keys."""
        given = {key: value for key, value in options.items() if value not in (None, ())}
        try:
            return self.model_validate(dict(self) | given)
        except ValidationError as error:
            raise BadConfig(explain(error)) from None


class Tls(Section):
    ca_file: ConfigPath | None = None
    cert_file: ConfigPath | None = None
    key_file: ConfigPath | None = None

    def context(self, key: str) -> ssl.SSLContext:
        """A client's context, which checks the server's certificate and name."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            raise BadConfig(f"{key}: cannot load the certificates: {error}") from None
        return context


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    username: str
    password: Secret


class KafkaSettings(Section):
    bootstrap_servers: str | None = None
    topic_prefix: str = Field("gridtide.", pattern=r"^[A-Za-z0-9._-]{0,200}$")
    partitions: int = Field(DEFAULT_PARTITIONS, ge=1, le=256)
    replication_factor: int | None = Field(None, ge=1)
    session_timeout_s: float = Field(10, gt=0)
    tls: Tls | None = None
    sasl: Sasl | None = None

    @field_validator("bootstrap_servers", mode="before")
    @classmethod
    def _join(cls, servers: object) -> object:
        return ",".join(map(str, servers)) if isinstance(servers, list) else servers


class StoreSettings(Section):
    url: Secret | None = None
    password: Secret | None = None
    folder: ConfigPath | None = None
    """Where the SQLite files are, if not in the data folder."""
    transaction_timeout_s: float = Field(30, gt=0)

    @field_validator("url")
    @classmethod
    def _postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not is_postgresql(url.get_secret_value()):
            raise ValueError("must start with postgresql://; leave it out to use SQLite")
        return url


def is_postgresql(place: str) -> bool:
    return place.startswith(("postgresql://", "postgres://"))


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
