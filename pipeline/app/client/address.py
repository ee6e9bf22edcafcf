"""Which site a command line means."""

from collections.abc import Callable
from dataclasses import dataclass

from pipeline.app.client.connection import Connection


@dataclass(frozen=True)
class SiteAddress:
    config: str | None
    server: str | None
    token: str | None

    def connect(self, note: Callable[[str], None]) -> Connection:
        if self.server:
            from pipeline.app.client.remote import RemoteConnection

            return RemoteConnection(self.server, self.token, note)
        from pipeline.app.client.local import LocalConnection

        return LocalConnection(self.config, note)
