"""The one set of settings that all of a site's processes use: the last on the `settings` topic."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pydantic import ValidationError

from pipeline.app.config.model import Config, Settings
from streams.consumer import ConsumerSpec
from streams.errors import explain
from streams.log.protocols import Log, scan
from streams.topic import Event, Text, TimeMs, Topic

logger = logging.getLogger(__name__)


class AppliedSettings(Event):
    """Settings that were put into force."""

    at_ms: TimeMs
    by: Text
    file: Text | None = None
    """Where they came from."""
    own_file_digest: Text | None = None
    """On the embedded log, that of the settings in the site's own file, to notice its next edit."""
    variables: dict[Text, Text] = {}
    """Those that overrode the file. They go on doing so when an edit of it is adopted."""
    settings: dict[str, Any]


SETTINGS = Topic[AppliedSettings](
    "settings", AppliedSettings, (), "Each set of settings that was put into force, and by whom."
)


class SettingsInForce:
    def __init__(self, log: Log, own: Config) -> None:
        self.own = own
        """This process's file and environment."""
        self.config = own
        """The same, with the settings in force in place of its own."""
        self.last_read = own
        """The site's own file, so that it is not parsed again until it is edited."""
        self.applied: AppliedSettings | None = None
        self._log = log
        self._read_to: int | None = None

    def of(self, spec: ConsumerSpec, last: Settings | None) -> Settings:
        """Until any are applied, a consumer keeps those that it last ran with."""
        return last if last and not self.applied else self.config.settings_of(spec)

    def reload(self, own: Config) -> None:
        self.own = self.last_read = own
        self.config = own.with_settings(self.applied.settings) if self.applied else own

    async def load(self) -> None:
        """Read the log, unless that has been done."""
        if self._read_to is None:
            await self.refresh()

    async def refresh(self) -> None:
        [held] = await self._log.bounds(SETTINGS)
        for offset in reversed(range(max(held.start, self._read_to or 0), held.stop)):
            found = [one async for one in self._valid(range(offset, offset + 1))]
            if offset < (self._read_to or 0):  # another task was quicker
                return
            if found:
                self.applied, self.config = found[0]
                break
        self._read_to = max(held.stop, self._read_to or 0)

    async def follow(self) -> None:
        """Take up each change, until cancelled."""
        await self.refresh()
        async with self._log.reader({(SETTINGS, 0): self._read_to or 0}) as reader:
            while True:
                if await reader.read(100, 5):
                    await self.refresh()

    async def were_applied(self, settings: Settings) -> bool:
        async with aclosing(self._valid(None)) as history:
            async for _, config in history:
                if config.settings == settings:
                    return True
        return False

    async def _valid(
        self, span: range | None
    ) -> AsyncGenerator[tuple[AppliedSettings, Config], None]:
        async with aclosing(scan(self._log, SETTINGS, span)) as fetched:
            async for records in fetched:
                for offset, value in zip(records.offsets, records.values, strict=True):
                    try:
                        applied = SETTINGS.decode(value)
                        yield applied, self.own.with_settings(applied.settings)
                    except ValidationError as error:
                        logger.warning("settings@%d is passed over: %s", offset, explain(error))
