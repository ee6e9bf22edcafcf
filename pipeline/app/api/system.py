"""The pipeline itself: its state, its topics, its dead letters and its replay."""

from __future__ import annotations

import os
import sys
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pipeline.app.api.files import name_of, reading, writing
from pipeline.app.api.operation import (
    Command,
    Json,
    NeedsSite,
    OnStoredData,
    Paged,
    Query,
    Send,
    WithoutSite,
    option,
)
from streams.errors import BadArgument, BadInput

if TYPE_CHECKING:
    from annotated_types import Ge

    from pipeline.app.api.arguments import Listed, Moment, Several
    from pipeline.app.app import App
    from pipeline.app.results import (
        Imported,
        PartStatus,
        Replayed,
        Setting,
        SettingChange,
        WhatIfDifference,
    )
    from streams.deadletters import DeadLetter
    from streams.topic import Name, Text


class StatusQuery(Query, command="status"):
    """Show lag, dead letters, each source's age, and host names that match nothing."""

    async def run(self, app: App) -> list[PartStatus]:
        from pipeline.app.status import pipeline_status, unmatched_names

        return [*await pipeline_status(app), *await unmatched_names(app)]


class ConfigCheck(Command, command="config check"):
    """Validate the configuration and say what it amounts to. It contacts no log or store."""

    uses_log = adopts_edits = False

    async def run(self, app: App) -> list[Setting]:
        from pipeline.app.status import settings_summary

        return settings_summary(app)


class ConfigApply(Command, command="config apply"):
    """Put a file's settings into force on the whole site, and show what changes."""

    adopts_edits = False

    source: str | None = option(
        "By default, the configuration in use.", positional=True, path=True, metavar="FILE"
    )
    dry_run: bool = option("Only show what would change.", False)
    settings: dict[str, Any] | None = option("The keys of such a file.", hidden=True)
    name: Text | None = option("Where they came from.", hidden=True)

    @classmethod
    def on_client(cls, send: Send, arguments: Json) -> Any:
        if (path := arguments.pop("source", None)) is not None:
            from pipeline.app.config.loading import load_config

            name = name_of(str(Path(path).absolute()))
            arguments |= {"settings": load_config(Path(path)).settings, "name": name}
        return send(arguments)

    @property
    def without_site(self) -> WithoutSite:
        return Path(self.name) if self.name else "refuse"

    async def run(self, app: App) -> list[SettingChange]:
        from pipeline.app.config_apply import apply_and_wait, wanted_config

        wanted = wanted_config(app, self.settings, self.name)
        return await apply_and_wait(app, wanted, self.name, dry_run=self.dry_run)


class SchemaQuery(Query, command="schema"):
    """Print the AsyncAPI document of all topics, or one topic's JSON Schema."""

    routes = ("GET /asyncapi.json",)
    uses_log = False

    topic: Name | None = option("Print this topic's JSON Schema.", positional=True)

    async def run(self, app: App) -> Json:
        from pipeline.app.asyncapi import asyncapi, json_schema

        if self.topic:
            return await app.compute(json_schema, app.topic(self.topic))
        return await app.compute(asyncapi, app.config.kafka)


class TailQuery(Query, command="tail"):
    """Print a topic's events as JSON Lines."""

    routes = ()  # HTTP has server-sent events

    topic: Name = option("With or without the prefix.", ..., positional=True)
    from_start: bool = option("Not just new events.", False)
    follow: bool = option("Wait for more. --no-follow prints all so far.", True)

    @property
    def without_site(self) -> WithoutSite:
        return "wait" if self.follow else "answer"

    async def run(self, app: App) -> AsyncGenerator[list[str]]:
        from pipeline.app.wiring import CONSUMERS, INPUTS
        from streams.log.protocols import on_one_line, tail

        if (topic := app.topic(self.topic)) not in INPUTS:
            await app.catch_up(*(spec.name for spec in CONSUMERS if topic in spec.outputs))
        bounds, past = await app.log.bounds(topic), self.from_start or not self.follow
        yield []  # whatever is published from here on will come
        async for records in tail(app.log, topic, bounds, from_start=past, follow=self.follow):
            yield list(map(on_one_line, records.values))


class DeadLettersQuery(Query, Paged, command="dead-letters"):
    """List rejected input, the newest first; send it again, or dismiss it."""

    async def run(self, app: App) -> list[DeadLetter]:
        await app.catch_up()
        return await app.dead_letters.letters((), self.page)


class DeadLetterCommand(OnStoredData):
    ids: Several[Name] = option("As `gridtide dead-letters` lists them.", (), positional=True)
    all: bool = option("Every dead letter.", False)

    async def chosen(self, app: App) -> list[DeadLetter]:
        if bool(self.ids) == self.all:
            raise BadArgument("ids", "give either ids or `all`")
        await app.catch_up()
        return (await app.dead_letters.letters(self.ids))[::-1]


class ResendCommand(DeadLetterCommand, command="dead-letters resend"):
    """Publish rejected events again."""

    transfer = "upload"

    mended: str | None = option("Send this event in its place; - is standard input.", path=True)

    @classmethod
    def on_client(cls, send: Send, arguments: Json) -> Any:
        with reading((path := arguments.pop("mended", None)) or os.devnull) as file:
            if path is not None and not file.peek(1):
                raise BadArgument("mended", "the file is empty")
            return send(arguments, file)

    async def run(self, app: App) -> int:
        from pipeline.app.wiring import INPUTS
        from streams.topic import MAX_EVENT_BYTES

        mended = self.file.read(2 * MAX_EVENT_BYTES)
        if mended and len(self.ids) != 1:
            raise BadArgument("mended", "it replaces exactly one dead letter; give its id")
        letters = await self.chosen(app)
        return await app.dead_letters.resend(letters, INPUTS, mended, insist=not self.all)


class DismissCommand(DeadLetterCommand, command="dead-letters dismiss"):
    """Take dead letters off the list."""

    async def run(self, app: App) -> int:
        return await app.dead_letters.close(await self.chosen(app), "dismissed")


class ReplayCommand(NeedsSite, command="replay"):
    """Rebuild the store from the log, verify it, or try a what-if.

    Without options it brings a lost or old store up to date. If the configuration in use is not
    the one that the site last ran with, it then reports that one's what-if.
    """

    access = "machine"
    adopts_edits = False

    verify: bool = option("Decide again, and compare with what was recorded.", False)
    until: Moment | None = option("Stop at this moment.")
    into: str | None = option("Build a store beside the live one.", metavar="FOLDER_OR_URL")
    what_if: Path | None = option("Report what this file would have changed.", metavar="FILE")

    async def run(self, app: App) -> list[Replayed] | list[WhatIfDifference]:
        from pipeline.app import replay
        from pipeline.app.config.loading import load_config

        if self.verify and self.what_if:
            raise BadArgument("what_if", "it does not go with `verify`")
        if self.what_if:
            return await replay.what_if(app, load_config(self.what_if), self.into, self.until)
        if self.verify:
            return await replay.verify(app, self.into, self.until)
        rebuilt = await replay.rebuild(app, self.into, self.until)
        if self.into or not app.settings.own.has_settings or not replay.reconfigured(app):
            return rebuilt
        app.note("The site last ran with another configuration; this one would have changed:")
        return await replay.what_if(app, app.settings.own, None, self.until)


class LogExport(NeedsSite, command="log export"):
    """Write topics to a JSON Lines file."""

    access = "machine"
    adopts_edits = False

    to: str = option("- is standard output.", ..., positional=True, metavar="FILE")
    topics: Listed[Name] = option("By default, all.", ())

    async def run(self, app: App) -> int:
        from pipeline.app.wiring import TOPICS
        from streams.replay.log_export import export_topics

        topics = list(dict.fromkeys(map(app.topic, self.topics)) or TOPICS)
        target = sys.stdout.fileno() if self.to == "-" else self.to
        with writing(self.to):
            out = open(target, "wb", closefd=self.to != "-")  # noqa: SIM115
        with out:
            return await export_topics(app.log, topics, out, whole=len(topics) == len(TOPICS))


class LogImport(Command, command="log import"):
    """Publish an export. One of all topics moves a whole site into an empty log."""

    access = "machine"
    adopts_edits = False

    source: str = option("- is standard input.", ..., positional=True, metavar="FILE")
    inputs: bool = option("Publish only the input events, as new ones.", False)
    speed: Annotated[float, Ge(1e-6)] | None = option(
        "As --inputs, at this many times the recorded pace."
    )

    async def run(self, app: App) -> list[Imported]:
        from pipeline.app.config.in_force import SETTINGS
        from pipeline.app.results import Imported
        from pipeline.app.wiring import INPUTS, TOPICS
        from streams.replay.log_import import import_inputs, import_log, read_header

        with reading(self.source) as file:
            try:
                header = read_header(file)
                if header.whole and not self.inputs and not self.speed:
                    sent = await import_log(app.log, file, header, TOPICS, [SETTINGS])
                else:
                    sent = await import_inputs(app.log, file, INPUTS, self.speed)
            except BadInput as error:
                raise error.in_file(name_of(self.source)) from None
        return [Imported(topic=topic, events=count) for topic, count in sorted(sent.items())]
