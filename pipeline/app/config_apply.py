"""`config apply`: what it was given, what that changes, and the wait for the consumers."""

import asyncio
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from pipeline.app.app import App, place_of
from pipeline.app.applying import apply, names_another_site, recorded_settings
from pipeline.app.config.changes import changes
from pipeline.app.config.loading import load_config
from pipeline.app.config.model import Config, Settings, shared_part
from pipeline.app.results import SettingChange
from pipeline.app.wiring import CONSUMERS
from streams.errors import BadArgument, Unreachable, explain
from streams.runtime.store_check import stored_settings

TAKEN_UP_WITHIN_S = 5.0


def wanted_config(app: App, settings: Settings | None, name: str | None) -> Config:
    """What `config apply` was given. A name from across HTTP is no file of this machine."""
    if settings is None:
        if not (own := app.settings.own).file and not own.has_settings:
            raise BadArgument("source", "there is no configuration file here; name one")
        return load_config(own.file) if own.file else own
    named = load_config(Path(name)) if name and not app.remote and Path(name).is_file() else None
    if named and named.settings == settings:
        if names_another_site(named, app.config):
            reason = f"it is the file of the site {place_of(named)}; name that site with --config"
            raise BadArgument("source", reason)
        return named
    try:
        return Config.model_validate(shared_part(settings))
    except ValidationError as error:
        raise BadArgument("settings", explain(error)) from None


async def apply_and_wait(
    app: App, wanted: Config, name: str | None, *, dry_run: bool
) -> list[SettingChange]:
    await app.settings.refresh()
    last = [app.settings.applied] if app.settings.applied else await recorded_settings(app)
    old = (app.config.with_settings(last[-1].settings) if last else Config()).settings
    if not dry_run:
        await apply(app, wanted, name)
        if app.embedded and not app.serving:
            await app.catch_up()
        elif not await _taken_up(app):
            app.note("They are in force, and each consumer takes them up when it next runs.")
    return [SettingChange(setting=key, old=a, new=b) for key, a, b in changes(old, wanted.settings)]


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
