"""Ask a gridtide site from Python.

with gridtide.open() as site:
    for row in site.usage(by=["account"]):
        print(row.account, row.core_s)
"""

import logging
import os

from pipeline.app.client.rows import Rows
from pipeline.app.client.site import Site
from pipeline.app.version import VERSION
from streams.errors import (
    BadArgument,
    BadConfig,
    BadInput,
    Damaged,
    GridtideError,
    NotFound,
    Unconfirmed,
    Unreachable,
)

__all__ = [
    "BadArgument",
    "BadConfig",
    "BadInput",
    "Damaged",
    "GridtideError",
    "NotFound",
    "Rows",
    "Site",
    "Unconfirmed",
    "Unreachable",
    "connect",
    "open",
]
__version__ = VERSION

_logger = logging.getLogger("gridtide")


def open(config: str | os.PathLike[str] | None = None) -> Site:
    """The site of a configuration file; by default, the one that the command line would use."""
    from pipeline.app.client.local import ThreadedConnection

    return Site(ThreadedConnection(config, _logger.warning))


def connect(url: str, token: str | None = None) -> Site:
    """The site whose `gridtide run` serves this URL."""
    from pipeline.app.client.remote import RemoteConnection

    return Site(RemoteConnection(url, token, _logger.warning))
