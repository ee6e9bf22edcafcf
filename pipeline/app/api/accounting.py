"""Jobs, usage, correcting jobs or taking them back, and exports."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pipeline.app.api.files import enqueue, name_of, replacing
from pipeline.app.api.operation import (
    Json,
    NeedsSite,
    OnStoredData,
    Paged,
    Period,
    Query,
    Send,
    option,
)
from streams.errors import BadArgument, BadConfig, Unconfirmed, Unreachable

if TYPE_CHECKING:
    from pipeline.accounting.usage import results
    from pipeline.accounting.usage.queries import Selection
    from pipeline.app.api.arguments import Assignments, JobId, Listed, Month, Some
    from pipeline.app.app import App
    from streams.topic import Name, Text


class JobFilter(Period):
    cluster: Name | None = option("Only this cluster.")
    user: Name | None = option("Only this user.")
    account: Name | None = option("Only this account.")

    @property
    def selection(self) -> Selection:
        from pipeline.accounting.usage.queries import Selection

        return Selection(self.cluster, self.user, self.account, self.since, self.until)


class JobsQuery(Query, JobFilter, Paged, command="jobs"):
    """List finished jobs by their end, the latest first."""

    async def run(self, app: App) -> AsyncGenerator[list[results.JobRecord]]:
        from pipeline.accounting.usage.queries import latest_jobs

        async for jobs in app.pages("usage", latest_jobs, self.selection, self.page):
            # There may be millions, so they stay plain. A client makes the records of them.
            yield cast("list[results.JobRecord]", jobs)


class UsageQuery(Query, JobFilter, Paged, command="usage"):
    """Add up jobs, core time, energy and charges."""

    by: Listed[results.UsageKey] = option("Any of cluster, account, user, queue, day, month.", ())

    async def run(self, app: App) -> list[results.UsageTotal]:
        from pipeline.accounting.usage.reports import usage_report

        zone, rates = app.config.timezone, app.config.usage.rates
        totals = await app.query("usage", usage_report, self.by, self.selection, zone, rates)
        return totals[self.page]


class ForgetCommand(OnStoredData, Period, command="forget"):
    """Take back runs that were loaded by mistake, chosen by their end."""

    cluster: Name = option("The cluster that the runs were loaded under.", ...)
    yes: bool = option("Do not ask first.", False, flags="--yes -y")

    async def run(self, app: App) -> list[results.JobExtent]:
        from pipeline.accounting.events import JOBS, Forget
        from pipeline.accounting.usage.queries import Selection, extent

        scope: Json = {"cluster": self.cluster, "since_ms": self.since, "until_ms": self.until}
        found = await app.query("usage", extent, Selection(**scope))
        # The runs may still be on their way to the store, and the request follows them.
        if not found.jobs and not await app.unread("usage"):
            return []
        if not self.yes:
            raise Unconfirmed(f"Forget {found.jobs:,} runs of {self.cluster}?")
        await app.publish(JOBS.encode([Forget(**scope)]))
        later = "Published; `gridtide run` takes them back."
        app.note("These runs are forgotten." if app.embedded else later)
        return [found]


class CorrectCommand(OnStoredData, JobFilter, command="correct"):
    """Set fields of a job, or of an account's or user's jobs, over any scheduler's record."""

    required_options = ("set",)

    job_id: JobId | None = option("Or else give --account or --user.", positional=True)
    set: Assignments = option(
        "Such as account=physics; no value is null.", (), metavar="FIELD=VALUE"
    )

    async def run(self, app: App) -> list[results.JobExtent]:
        from dataclasses import asdict, replace

        from pipeline.accounting.events import JOBS, Correction
        from pipeline.accounting.usage.corrections import matches, objection
        from streams.clock import now_ms

        if not self.set:
            raise BadArgument("set", "name a field and its value, like account=physics")
        if not (self.job_id or self.account or self.user):
            raise BadArgument("job_id", "name a job, or give `account` or `user`")
        await app.wait_for("usage")
        selection = replace(self.selection, job_id=self.job_id)
        found = await app.query("usage", matches, selection, app.config.timezone)
        corrections = []
        for one in found:
            scope = {
                "cluster": one.cluster,
                "since_ms": one.first_ms,
                "until_ms": (one.last_ms or 0) + 1,
            }
            correction = Correction(
                **asdict(selection) | scope, values=self.set, by=app.caller, at_ms=now_ms()
            )
            if reason := await app.query("usage", objection, correction):
                raise BadArgument("set", reason)
            corrections.append(correction)
        await app.publish(JOBS.encode(corrections))
        if app.serving:
            with suppress(Unreachable):  # it is made all the same
                await app.wait_for("usage")
        elif found and not app.embedded:
            app.note("Published; `gridtide run` corrects them.")
        return found


class RebuildCommand(OnStoredData, command="rebuild"):
    """Add up usage again, after a change of the site's time zone."""

    async def run(self, app: App) -> list[results.ZoneChange]:
        from pipeline.accounting.events import JOBS, Rebuild
        from pipeline.accounting.usage.queries import cluster_zones
        from pipeline.accounting.usage.results import ZoneChange

        zone = app.config.timezone
        zones = await app.query("usage", cluster_zones)
        stale = {cluster: old for cluster, old in zones.items() if old != zone}
        await app.publish(JOBS.encode(Rebuild(cluster=c, timezone=zone) for c in stale))
        if stale and not app.embedded:
            app.note("Published; `gridtide run` adds it up again.")
        changes = ({"cluster": cluster, "from": old, "to": zone} for cluster, old in stale.items())
        return list(map(ZoneChange.model_validate, changes))


class ApelExport(NeedsSite, command="export apel"):
    """Write a month's APEL messages into SSM's outgoing folder."""

    transfer = "download"

    month: Month | None = option("In UTC; by default the last whole one.", metavar="YYYY-MM")
    to: Text | None = option("For usage.apel.outgoing; --server needs it.", metavar="FOLDER")
    messages: Some[Listed[results.ApelKind]] = option("Of job, summary and sync.", "summary,sync")

    @classmethod
    def on_client(cls, send: Send, arguments: Json) -> Any:
        from tempfile import TemporaryFile

        with TemporaryFile() as messages:
            to = str(arguments.pop("to", ""))
            if rows := send(arguments | {"to": name_of(to) or None}, messages):
                messages.seek(0)
                enqueue(Path(to or rows[0]["folder"]), messages)
        return rows

    async def run(self, app: App) -> list[results.ApelMessages]:
        from pipeline.accounting.exports.apel import export_apel
        from streams.clock import ONE_DAY, day_of, now_ms

        if not (apel := app.config.usage.apel):
            raise BadConfig("usage.apel.site: set it to the site's name in GOCDB")
        if app.remote and not self.to:
            raise BadArgument("to", "name a folder on your own machine")
        if not (folder := self.to or apel.outgoing):
            raise BadConfig("usage.apel.outgoing: set it to SSM's outgoing folder, or give --to")
        today = day_of(now_ms(), "UTC")
        month = self.month or (today.replace(day=1) - ONE_DAY).replace(day=1)
        what = apel, month, self.messages
        await app.wait_for("usage")
        rows, notes = await app.query("usage", export_apel, *what, str(folder), self.file)
        if rows and month > today:
            raise BadArgument("month", "APEL rejects a month that has not begun")
        if not (rows or notes):
            app.note(f"No job ended in {month:%Y-%m}.")
        for note in notes:
            app.note(note)
        return rows


class ParquetExport(NeedsSite, JobFilter, command="export parquet"):
    """Write jobs, with the columns of `gridtide jobs`, into one Parquet file."""

    transfer = "download"

    to: Text = option("Replaced if it exists.", "jobs.parquet", metavar="FILE")

    @classmethod
    def on_client(cls, send: Send, arguments: Json) -> Any:
        with replacing(Path(to := str(arguments.get("to", cls.to)))) as file:
            return send(arguments | {"to": name_of(to)}, file)

    async def run(self, app: App) -> list[results.ParquetFile]:
        from pipeline.accounting.exports.parquet import export_parquet
        from pipeline.accounting.usage.results import ParquetFile

        scratch = None if app.remote else Path(self.file.name).parent
        await app.wait_for("usage")
        count = await app.query("usage", export_parquet, self.selection, self.file, scratch)
        return [ParquetFile(file=self.to, jobs=count)]
