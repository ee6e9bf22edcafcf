"""The three ways by which settings come into force: `config apply`, an edit, and `run`'s start."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from pipeline.app.api.files import name_of
from pipeline.app.app import App, place_of
from pipeline.app.config.changes import changes
from pipeline.app.config.in_force import SETTINGS, AppliedSettings
from pipeline.app.config.loading import load_config
from pipeline.app.config.model import Config, Settings, shared_part
from pipeline.app.config.own_file import make_own, own_file, same_file
from pipeline.app.results import SettingChange
from pipeline.app.wiring import CONSUMERS
from pipeline.site.units import format_moment
from streams.clock import now_ms
from streams.errors import BadArgument, BadConfig, Unreachable, explain
from streams.log.embedded import EmbeddedLog
from streams.outages import outages
from streams.runtime.journal import JOURNAL
from streams.runtime.store_check import stored_settings

TAKEN_UP_WITHIN_S = 5.0


async def apply(app: App, wanted: Config, name: str | None = None) -> None:
    """Put a configuration's settings into force. Its file becomes the site's own."""
    digest = None
    if app.embedded:
        if wanted.file:  # first, or another command could adopt the former file again
            app.settings.last_read = wanted
            _make_own(app, wanted.file)
        own = wanted if wanted.file else _own_config(app)
        digest = own.file_digest if own else None
    last = app.settings.applied
    if not last or (app.config.settings, last.own_file_digest) != (wanted.settings, digest):
        applied = AppliedSettings(
            at_ms=now_ms(),
            by=app.caller,
            file=name or (wanted.file and name_of(str(wanted.file))),
            own_file_digest=digest,
            settings=wanted.settings,
        )
        await app.log.publish(SETTINGS.encode([applied]))
        await app.settings.refresh()


def _make_own(app: App, file: Path) -> None:
    if not same_file(own_file(app.config.data_dir), file):
        with outages(app.config.data_dir):
            make_own(app.config.data_dir, file)


def _own_config(app: App) -> Config | None:
    """The site's own file as it is now, if it can be read."""
    file, known = own_file(app.config.data_dir), app.settings.last_read
    if same_file(file, known.file) and not known.was_edited():
        return known
    if file and os.path.exists(file):  # noqa: PTH110 (false if its folder is closed to us)
        try:
            app.settings.last_read = load_config(file)
            return app.settings.last_read
        except BadConfig as error:
            app.note(f"The site's own file is passed over: {error}")
    return None


async def adopt_edit(app: App) -> None:
    """On the embedded log, take up the first file that the site is used with, and its edits."""
    await app.settings.refresh()
    if not app.embedded:
        return
    given, last = app.settings.own, app.settings.applied
    if own := _own_config(app):
        if not last or last.own_file_digest != own.file_digest:
            await apply(app, own)
    elif own_file(given.data_dir):
        if given.file and last and given.file_digest == last.own_file_digest:  # it was moved
            _make_own(app, given.file)
        elif given.file and not last:
            await apply(app, given)
    elif given.file or not (last or any(await app.log.bounds(JOURNAL))):
        await apply(app, given)


async def apply_at_start(app: App) -> None:
    """Apply a starting worker's file, unless that would take back later settings."""
    await adopt_edit(app)
    own = app.settings.own
    if not own.file and not own.has_settings:
        return
    if own.settings == app.config.settings or not await app.settings.were_applied(own.settings):
        await apply(app, own)
    else:
        _note_replaced(app)


def note_if_replaced(app: App) -> None:
    """A file that only says where the site is gives no cause."""
    if app.settings.own.has_settings and app.settings.own.settings != app.config.settings:
        _note_replaced(app)


def _note_replaced(app: App) -> None:
    if last := app.settings.applied:
        when = format_moment(last.at_ms, app.config.timezone)
        app.note(
            f"The settings of {app.settings.own.file or 'the environment'} are not in force: those "
            f"that {last.by} applied at {when} are. `gridtide config apply` replaces them."
        )


def wanted_config(app: App, settings: Settings | None, name: str | None) -> Config:
    """What `config apply` was given. A name from across HTTP is no file of this machine."""
    if settings is None:
        if not (own := app.settings.own).file and not own.has_settings:
            raise BadArgument("source", "there is no configuration file here; name one")
        return load_config(own.file) if own.file else own
    named = load_config(Path(name)) if name and not app.remote and Path(name).is_file() else None
    if named and named.settings == settings:
        if _is_another_sites(named, app.config):
            reason = f"it is the file of the site {place_of(named)}; name that site with --config"
            raise BadArgument("source", reason)
        return named
    try:
        return Config.model_validate(shared_part(settings))
    except ValidationError as error:
        raise BadArgument("settings", explain(error)) from None


def _is_another_sites(named: Config, own: Config) -> bool:
    if named.kafka.bootstrap_servers:
        return (
            bool(own.kafka.bootstrap_servers) and named.kafka.topic_prefix != own.kafka.topic_prefix
        )
    has_log = EmbeddedLog(named.data_dir).path.exists()
    return has_log and named.data_dir.resolve() != own.data_dir.resolve()


async def apply_and_wait(
    app: App, wanted: Config, name: str | None, *, dry_run: bool
) -> list[SettingChange]:
    await app.settings.refresh()
    old = app.config.settings if app.settings.applied else await _last_run_with(app)
    if not dry_run:
        await apply(app, wanted, name)
        if app.embedded and not app.serving:
            await app.catch_up()
        elif not await _taken_up(app):
            app.note("They are in force, and each consumer takes them up when it next runs.")
    return [SettingChange(setting=key, old=a, new=b) for key, a, b in changes(old, wanted.settings)]


async def _last_run_with(app: App) -> Settings:
    found = Config().settings
    with suppress(Unreachable):
        for spec in CONSUMERS:
            for settings in await stored_settings(app.store, spec):
                found = found | shared_part(settings)
    return found


async def _taken_up(app: App) -> bool:
    """Wait for the running consumers, so that the next request meets the new settings."""
    with suppress(TimeoutError, Unreachable):
        async with asyncio.timeout(TAKEN_UP_WITHIN_S):
            for spec in CONSUMERS:
                while any(
                    settings != app.config.settings_of(spec)
                    for settings in await stored_settings(app.store, spec)
                ):
                    await asyncio.sleep(0.05)
            return True
    return False
