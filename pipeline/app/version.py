"""Which code is running."""

import hashlib
from functools import cache
from pathlib import Path

import pipeline
import streams

VERSION = "0.1.0"


@cache
def code_version() -> str:
    """The release and a digest of the source, since builds between releases differ too."""
    digest = hashlib.sha256()
    for package in (pipeline, streams):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{VERSION}+{digest.hexdigest()[:10]}"
