"""Which M_Keys to try on a port, from the settings and from OpenSM's own files."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.fabric.settings import Collector
from streams.errors import BadConfig

_HEX = r"(?:0x)?([0-9a-f]{1,16})"
_KEY = re.compile(rf"{_HEX}\s+{_HEX}", re.IGNORECASE)
_NEIGHBOUR = re.compile(rf"{_HEX}:(\d{{1,3}})\s+{_HEX}:\d{{1,3}}", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class MKeys:
    """A wrong key raises a trap at the subnet manager, so few are tried, the likeliest first."""

    common: tuple[int, ...] = (0,)
    local: tuple[int, ...] = ()
    expected: dict[tuple[int, int], int] = field(default_factory=dict)
    """The key of the neighbour beyond a port GUID and port number."""

    def for_local_port(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(self.local + self.common))

    def beyond(self, port_guid: int, port: int, last: int | None) -> tuple[int, ...]:
        expected = self.expected.get((port_guid, port))
        if expected is None and last in (None, self.common[0]):
            return self.common
        return tuple(dict.fromkeys(k for k in (expected, last, *self.common) if k is not None))


def load_keys(settings: Collector, local_guids: list[int]) -> MKeys:
    common = [int(settings.m_key.get_secret_value(), 0)] if settings.m_key else []
    if not settings.guid2mkey:
        return MKeys(tuple(common or [0]))
    keys = {int(guid, 16): int(key, 16) for guid, key in _pairs(settings.guid2mkey, _KEY)}
    common += [key for key, _ in Counter(keys.values()).most_common(1)]
    neighbours = settings.guid2mkey.with_name("neighbors")
    expected = {
        (int(near, 16), int(port)): keys[int(far, 16)]
        for near, port, far in (_pairs(neighbours, _NEIGHBOUR) if neighbours.exists() else [])
        if int(far, 16) in keys
    }
    local = tuple(keys[guid] for guid in local_guids if guid in keys)
    return MKeys(tuple(dict.fromkeys(common or [0])), local, expected)


def _pairs(path: Path, pattern: re.Pattern[str]) -> list[tuple[str, ...]]:
    return [match.groups() for match in matching_lines("guid2mkey", path, pattern, "OpenSM's form")]


def matching_lines(
    key: str, path: Path, pattern: re.Pattern[str], form: str
) -> list[re.Match[str]]:
    """The entries of a file that a setting names. A line may hold a secret, so none is quoted."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise BadConfig(f"fabric.discovery.{key}: cannot read {path}: {error.strerror}") from None
    matches = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if match := pattern.fullmatch(line):
            matches.append(match)
        elif line and not line.startswith("#"):
            raise BadConfig(f"fabric.discovery.{key}: {path}:{number}: expected {form}")
    return matches
