"""How settings come into force: when they are applied, by an edit, and at `run`'s start."""

import os

from pipeline.app.api.files import name_of
from pipeline.app.app import App
from pipeline.app.config.in_force import SETTINGS, AppliedSettings
from pipeline.app.config.loading import DEFAULT_FILE, load_config
from pipeline.app.config.model import Config, Settings, shared_part
from pipeline.app.config.own_file import make_own, own_file, same_file
from pipeline.app.wiring import ALLOCATE_CONSUMER, HEALTH_CONSUMER
from pipeline.site.units import format_moment
from streams.clock import now_ms
from streams.errors import BadConfig
from streams.log.embedded import EmbeddedLog
from streams.outages import outages
from streams.runtime.journal import JOURNAL, changes_of_settings


async def apply(app: App, wanted: Config, name: str | None = None) -> None:
    """Put a configuration's settings into force. Its file becomes the site's own."""
    await _carry_over(app)
    digest = None
    if app.embedded:
        if wanted.file:  # first, or another command could adopt the former file again
            _make_own(app, wanted)
        own = wanted if wanted.file else _own_config(app)
        digest = own.file_digest if own else None
    last = app.settings.applied
    if not last or (app.config.settings, last.own_file_digest) != (wanted.settings, digest):
        applied = AppliedSettings(
            at_ms=now_ms(),
            by=app.caller,
            file=name or (wanted.file and name_of(str(wanted.file))),
            own_file_digest=digest,
            variables=wanted.variables,
            settings=wanted.settings,
        )
        await app.log.publish(SETTINGS.encode([applied]))
        await app.settings.refresh()


async def recorded_settings(app: App) -> list[AppliedSettings]:
    """Those that the consumers have run with, oldest first. These two read every shared key."""
    journals = [
        (JOURNAL, spec.journal_partition or 0) for spec in (HEALTH_CONSUMER, ALLOCATE_CONSUMER)
    ]
    entries = [entry for tp in journals async for entry in changes_of_settings(app.log, tp)]
    found: list[AppliedSettings] = []
    for entry in sorted(entries, key=lambda entry: entry.at_ms):
        before = found[-1].settings if found else {}
        if (settings := before | shared_part(entry.settings or {})) != before:
            found.append(AppliedSettings(at_ms=entry.at_ms, by="gridtide", settings=settings))
    return found


async def _carry_over(app: App) -> None:
    """Where only the journal has the settings so far, they begin the topic."""
    if not app.settings.applied:
        await app.log.publish(SETTINGS.encode(await recorded_settings(app)))
        await app.settings.refresh()


def names_another_site(named: Config, site: Config) -> bool:
    """Whether a file says that its log is elsewhere. It may well hold only settings."""
    if servers := named.kafka.bootstrap_servers:
        shared = set(servers.split(",")) & set((site.kafka.bootstrap_servers or "").split(","))
        return not shared or named.kafka.topic_prefix != site.kafka.topic_prefix
    stated = "data_dir" in named.model_fields_set and not site.kafka.bootstrap_servers
    elsewhere = named.data_dir.resolve() != site.data_dir.resolve()
    return elsewhere and (stated or EmbeddedLog(named.data_dir).path.exists())


def _make_own(app: App, config: Config) -> None:
    app.settings.last_read, folder = config, app.config.data_dir
    if config.file and not same_file(own_file(folder), config.file):
        with outages(folder):
            make_own(folder, config.file)


def _own_config(app: App) -> Config | None:
    """The site's own file as it is now, with the variables that were last applied."""
    file, known, last = own_file(app.config.data_dir), app.settings.last_read, app.settings.applied
    in_force = last and known.file_digest == last.own_file_digest
    if in_force and same_file(file, known.file) and not known.was_edited():
        return known
    if not file or not os.path.exists(file):  # noqa: PTH110 (false if its folder is closed to us)
        return None
    own = load_config(file, last.variables if last and last.own_file_digest else None)
    if names_another_site(own, app.config):
        return None
    app.settings.last_read = own
    return own


async def adopt_edit(app: App) -> None:
    """On the embedded log, take up the first file that the site is used with, and its edits."""
    await app.settings.refresh()
    if not app.embedded:
        return
    await _carry_over(app)
    given, last = app.settings.own, app.settings.applied
    try:
        own = _own_config(app)
    except BadConfig as error:
        app.note(f"The site's own file is passed over: {error}")
        return
    if own:
        if not last or last.own_file_digest != own.file_digest:
            await apply(app, own)
    elif last and given.file and given.file_digest == last.own_file_digest:  # it was moved
        _make_own(app, given)
    elif not last or _may_become_own(given, app.config.settings):
        await apply(app, given)


def _may_become_own(given: Config, in_force: Settings) -> bool:
    """A site that has no file, or has lost it, must not lose its settings to a stray one."""
    if not given.file:
        return False
    usual = given.file.name == DEFAULT_FILE and given.has_settings
    return usual or in_force in (given.settings, Config().settings)


async def apply_at_start(app: App) -> None:
    """Apply a starting worker's settings, if it has any, unless that would take back later ones."""
    await adopt_edit(app)
    await _carry_over(app)
    own, in_force = app.settings.own, app.config.settings
    if not app.settings.applied or (own.has_settings and own.settings == in_force):
        await apply(app, own)
    elif own.has_settings and not await app.settings.were_applied(own.settings):
        await apply(app, own)
        app.note(f"The settings of {own.file or 'the environment'} are now in force.")
    elif own.settings != in_force and (own.file or own.has_settings):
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
