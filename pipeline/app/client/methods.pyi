# Written by tools/write_stub.py from the declarations in pipeline/app/api.
from collections.abc import Iterable
from datetime import date, timedelta
from os import PathLike
from typing import Any

from pipeline.accounting.usage.results import (
    ApelMessages,
    JobExtent,
    JobRecord,
    ParquetFile,
    UsageTotal,
    ZoneChange,
)
from pipeline.allocation.results import AllocationState, Decision, HostLoad, Packed
from pipeline.app.client.rows import Rows
from pipeline.app.results import (
    Imported,
    Loaded,
    PartStatus,
    Replayed,
    Setting,
    SettingChange,
    WhatIfDifference,
)
from pipeline.bank.grants import Budget
from pipeline.fabric.results import (
    AcceptedChange,
    DiscoveredFabric,
    FabricTotals,
    ListedChange,
    PortCounters,
    PortHour,
)
from pipeline.health.events import AffectedJob, HostHealth
from pipeline.nettest.events import LatestSample, Sample
from pipeline.ranking.results import RankedCe
from pipeline.site.events import Alert
from streams.deadletters import DeadLetter

class Methods:
    def ingest(
        self,
        *files: str | PathLike[str] | Iterable[str | PathLike[str]],
        name: str | None = ...,
        format: str | None = ...,
        cluster: str | None = ...,
        timezone: str | None = ...,
        columns: str | Iterable[str] | None = ...,
        dry_run: bool = ...,
    ) -> Rows[Loaded]:
        """Publish accounting logs, fabric dumps, network tests or CE states."""
    def jobs(
        self,
        *,
        cluster: str | None = ...,
        user: str | None = ...,
        account: str | None = ...,
        since: str | int | date | None = ...,
        until: str | int | date | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[JobRecord]:
        """List finished jobs by their end, the latest first."""
    def usage(
        self,
        *,
        by: str | Iterable[str] | None = ...,
        cluster: str | None = ...,
        user: str | None = ...,
        account: str | None = ...,
        since: str | int | date | None = ...,
        until: str | int | date | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[UsageTotal]:
        """Add up jobs, core time, energy and charges."""
    def forget(
        self,
        *,
        cluster: str | None,
        yes: bool = ...,
        since: str | int | date | None = ...,
        until: str | int | date | None = ...,
    ) -> Rows[JobExtent]:
        """Take back runs that were loaded by mistake, chosen by their end."""
    def correct(
        self,
        job_id: str | None = ...,
        *,
        set: dict[str, Any] | str | Iterable[str] = ...,
        cluster: str | None = ...,
        user: str | None = ...,
        account: str | None = ...,
        since: str | int | date | None = ...,
        until: str | int | date | None = ...,
    ) -> Rows[JobExtent]:
        """Set fields of a job, or of an account's or user's jobs, over any scheduler's record."""
    def rebuild(self) -> Rows[ZoneChange]:
        """Add up usage again, after a change of the site's time zone."""
    def export_apel(
        self,
        *,
        month: str | int | date | None = ...,
        to: str | PathLike[str] | None = ...,
        messages: str | Iterable[str] | None = ...,
    ) -> Rows[ApelMessages]:
        """Write a month's APEL messages into SSM's outgoing folder."""
    def export_parquet(
        self,
        *,
        to: str | PathLike[str] | None = ...,
        cluster: str | None = ...,
        user: str | None = ...,
        account: str | None = ...,
        since: str | int | date | None = ...,
        until: str | int | date | None = ...,
    ) -> Rows[ParquetFile]:
        """Write jobs, with the columns of `gridtide jobs`, into one Parquet file."""
    def rank(
        self,
        job: str | PathLike[str] | None = ...,
        *,
        jdl: str | None = ...,
        name: str | None = ...,
        includes: dict[str, str] | None = ...,
        vo: str | None = ...,
        profile: str | None = ...,
        explain: bool = ...,
        at: str | int | date | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[RankedCe]:
        """List the CEs that suit a job, best first."""
    def forget_ce(
        self, *ces: str | Iterable[str], cluster: str | Iterable[str] | None = ...
    ) -> None:
        """Take back CEs that were loaded by mistake, or whose source is gone for good."""
    def allocate(
        self,
        id: str | None,
        *,
        jdl_file: str | PathLike[str] | None = ...,
        jdl: str | None = ...,
        account: str | None = ...,
        policy: str | None = ...,
        near: str | None = ...,
        data_bytes: int | str | None = ...,
        data: int | str | None = ...,
        cpu: float | str | None = ...,
        ram_bytes: int | str | None = ...,
        ram: int | str | None = ...,
        disk_bytes: int | str | None = ...,
        disk: int | str | None = ...,
        gpus: int | str | None = ...,
        gpu: int | str | None = ...,
        count: int | str | None = ...,
        padding: float | str | None = ...,
        wall_s: float | str | timedelta | None = ...,
        time: float | str | timedelta | None = ...,
        lease_s: float | str | timedelta | None = ...,
        lease: float | str | timedelta | None = ...,
        token: str | None = ...,
    ) -> Decision:
        """Book hosts on the best-ranked CE with room, and print the sbatch options."""
    def release(self, id: str | None, *, token: str | None = ...) -> Decision:
        """End an allocation, or withdraw a request that waits."""
    def renew(
        self,
        id: str | None,
        *,
        wall_s: float | str | timedelta | None = ...,
        time: float | str | timedelta | None = ...,
        lease_s: float | str | timedelta | None = ...,
        lease: float | str | timedelta | None = ...,
        token: str | None = ...,
    ) -> Decision:
        """Start an allocation's lease again."""
    def resize(
        self,
        id: str | None,
        *,
        cpu: float | str | None = ...,
        ram_bytes: int | str | None = ...,
        ram: int | str | None = ...,
        disk_bytes: int | str | None = ...,
        disk: int | str | None = ...,
        gpus: int | str | None = ...,
        gpu: int | str | None = ...,
        count: int | str | None = ...,
        padding: float | str | None = ...,
        wall_s: float | str | timedelta | None = ...,
        time: float | str | timedelta | None = ...,
        lease_s: float | str | timedelta | None = ...,
        lease: float | str | timedelta | None = ...,
        token: str | None = ...,
    ) -> Decision:
        """Change an allocation's amounts, and move it off hosts that are down."""
    def allocations(
        self,
        *,
        status: str | Iterable[str] | None = ...,
        account: str | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[AllocationState]:
        """List allocations, the newest first."""
    def host_loads(
        self,
        *,
        cluster: str | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[HostLoad]:
        """Show what is allocated, used by other jobs, and free on each host."""
    def budgets(
        self, *, limit: int | str | None = ..., offset: int | str | None = ...
    ) -> Rows[Budget]:
        """Show what each account was granted, has used and reserved, and has left."""
    def pack(
        self, tasks: str | PathLike[str] | None, *, seconds: float | str | None = ...
    ) -> Packed:
        """Find the fewest hosts that hold a whole set of tasks."""
    def fabric_show(
        self, *, at: str | int | date | None = ..., cluster: str | None = ...
    ) -> FabricTotals:
        """Count the switches, adapters and working links, now or at any earlier moment."""
    def fabric_changes(
        self,
        *,
        kind: str | Iterable[str] | None = ...,
        host: str | None = ...,
        cluster: str | None = ...,
        since: str | int | date | None = ...,
        until: str | int | date | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[ListedChange]:
        """List the latest changes to the fabric."""
    def fabric_export(
        self,
        *hosts: str | Iterable[str],
        form: str | None,
        host: str | Iterable[str] | None = ...,
        at: str | int | date | None = ...,
        cluster: str | None = ...,
    ) -> str:
        """Write the topology for another program."""
    def fabric_impact(
        self,
        *,
        cluster: str | None = ...,
        since: str | int | date | None = ...,
        until: str | int | date | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[AffectedJob]:
        """List the jobs that ran, or still run, on a host while a fault affected it."""
    def fabric_accept(
        self, *hosts: str | Iterable[str], yes: bool = ..., cluster: str | None = ...
    ) -> Rows[AcceptedChange]:
        """Take what is unplugged or slow now as meant, which resolves its alerts."""
    def fabric_discover(
        self,
        *,
        cluster: str | None = ...,
        device: str | None = ...,
        port: int | str | None = ...,
        max_hops: int | str | None = ...,
        counters: float | str | timedelta | None = ...,
    ) -> Rows[DiscoveredFabric]:
        """Walk the InfiniBand fabric once, read-only, and publish what changed."""
    def fabric_counters(
        self,
        node: str | None = ...,
        *,
        hourly: bool = ...,
        cluster: str | None = ...,
        since: str | int | date | None = ...,
        until: str | int | date | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[PortCounters] | Rows[PortHour]:
        """Traffic and errors by port: most errors first, then most traffic."""
    def hosts(
        self,
        *hosts: str | Iterable[str],
        status: str | Iterable[str] | None = ...,
        cluster: str | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[HostHealth]:
        """List each host's health, with the reasons."""
    def alerts(
        self,
        *,
        status: str | None = ...,
        since: str | int | date | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[Alert]:
        """List the alerts that are firing, then those that resolved lately, each newest first."""
    def nettest_run(
        self,
        *agents: str | Iterable[str],
        origin: str | None = ...,
        sizes: str | Iterable[str | int] | None = ...,
        transport: str | Iterable[str] | None = ...,
        stream: bool = ...,
        duration: float | str | timedelta | None = ...,
        timeout: float | str | timedelta | None = ...,
        cluster: str | None = ...,
        mqtt: bool = ...,
    ) -> Rows[Sample]:
        """Test running agents against each other, and publish the samples."""
    def nettest_report(
        self,
        *,
        cluster: str | None = ...,
        host: str | None = ...,
        source: str | None = ...,
        tool: str | None = ...,
        transport: str | None = ...,
        test: str | None = ...,
        size_bytes: int | str | None = ...,
        size: int | str | None = ...,
        limit: int | str | None = ...,
        offset: int | str | None = ...,
    ) -> Rows[LatestSample]:
        """Show the latest round trips and bandwidths."""
    def status(self) -> Rows[PartStatus]:
        """Show lag, dead letters, each source's age, and host names that match nothing."""
    def config_check(self) -> Rows[Setting]:
        """Validate the configuration and say what it amounts to. It contacts no log or store."""
    def config_apply(
        self,
        source: str | PathLike[str] | None = ...,
        *,
        dry_run: bool = ...,
        settings: dict[str, Any] | None = ...,
        name: str | None = ...,
    ) -> Rows[SettingChange]:
        """Put a file's settings into force on the whole site, and show what changes."""
    def schema(self, topic: str | None = ...) -> dict[str, Any]:
        """Print the AsyncAPI document of all topics, or one topic's JSON Schema."""
    def dead_letters(
        self, *, limit: int | str | None = ..., offset: int | str | None = ...
    ) -> Rows[DeadLetter]:
        """List rejected input, the newest first; send it again, or dismiss it."""
    def dead_letters_resend(
        self, *ids: str | Iterable[str], mended: str | PathLike[str] | None = ..., all: bool = ...
    ) -> int:
        """Publish rejected events again."""
    def dead_letters_dismiss(self, *ids: str | Iterable[str], all: bool = ...) -> int:
        """Take dead letters off the list."""
    def replay(
        self,
        *,
        verify: bool = ...,
        until: str | int | date | None = ...,
        into: str | PathLike[str] | None = ...,
        what_if: str | PathLike[str] | None = ...,
    ) -> Rows[Replayed] | Rows[WhatIfDifference]:
        """Rebuild the store from the log, verify it, or try a what-if."""
    def log_export(
        self, to: str | PathLike[str] | None, *, topics: str | Iterable[str] | None = ...
    ) -> int:
        """Write topics to a JSON Lines file."""
    def log_import(
        self,
        source: str | PathLike[str] | None,
        *,
        inputs: bool = ...,
        speed: float | str | None = ...,
    ) -> Rows[Imported]:
        """Publish an export. One of all topics moves a whole site into an empty log."""
