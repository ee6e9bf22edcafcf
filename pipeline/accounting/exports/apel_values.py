"""Values as APEL's loader and its database can take them."""

import re
from hashlib import sha256

MAX_INT = 2**31 - 1
MAX_CHARS = 255

# A value must end neither its line nor its record.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f]|(?<=%)%")


def text(value: str, limit: int = MAX_CHARS) -> str:
    """In ASCII. One that is too long ends with a digest, so that it stays apart from others."""
    plain = _UNSAFE.sub("_", value).encode("ascii", "backslashreplace").strip()
    if len(plain) > limit:
        plain = plain[: limit - 9] + b"~" + sha256(plain).hexdigest()[:8].encode()
    return plain.decode()


def is_null(value: str) -> bool:
    return value.strip().lower() in ("", "none", "null")


def service_level(score: float | None) -> float | None:
    """The score as a DECIMAL(10,3), if it can be one."""
    level = round(score or 0, 3)
    return level if 0 < level < 10**7 else None
