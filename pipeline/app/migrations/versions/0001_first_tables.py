"""The first tables. They are spelt out here, so that they never follow a later declaration."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

revision = "0001"
down_revision = None

KEY = Text().with_variant(Text(collation="C"), "postgresql")

Columns = list[Column[Any]]


def required(kind: Any, names: str) -> Columns:
    return [Column(name, kind, nullable=False) for name in names.split()]


def optional(kind: Any, names: str, comment: str | None = None) -> Columns:
    return [Column(name, kind, comment=comment) for name in names.split()]


def create(name: str, key: str, *groups: Columns, index: str = "", **options: Any) -> None:
    columns = (column for group in groups for column in group)
    op.create_table(name, *columns, sa.PrimaryKeyConstraint(*key.split()), **options)
    if index:
        op.create_index(f"ix_{name}_{index}", name, [index])


def upgrade() -> None:
    for part in (_workers, _usage, _health, _measurements, _rank_and_allocate):
        part()


def _workers() -> None:
    def batch() -> Columns:
        partition = required(Text, "consumer") + required(Integer, "partition")
        return partition + required(BigInteger, "batch")

    outbox = required(Text, "topic") + required(LargeBinary, "records")
    create("worker_outbox", "consumer partition batch topic", batch(), outbox)
    progress = required(Text, "progress") + optional(JSON, "settings")
    create("worker_progress", "consumer partition", batch(), progress)
    create("worker_replayed", "consumer", required(Text, "consumer"), optional(Text, "snapshot"))


def _usage() -> None:
    create(
        "jobs",
        "cluster ended_ms job_id",
        required(KEY, "cluster job_id") + required(BigInteger, "ended_ms"),
        optional(Text, "name user group account queue state"),
        optional(BigInteger, "exit_code submitted_ms started_ms"),
        optional(Double, "wall_s cpu_s requested_wall_s"),
        optional(BigInteger, "nodes cpus gpus ram_bytes") + optional(Double, "energy_j"),
        optional(Text, "hosts allocation_id") + optional(Boolean, "subjob"),
        optional(Text, "extra"),
    )
    create(
        "usage_clusters",
        "cluster",
        required(KEY, "cluster") + optional(Text, "timezone", "The zone of its days."),
        optional(Text, "rates", "The rates at which its charges were last published."),
        optional(BigInteger, "latest_ms", "No job of it ended later."),
        optional(BigInteger, "longest_ms", "No job of it ran longer."),
    )
    for name in ("usage_daily", "usage_monthly"):
        create(
            name,
            key := "cluster day account user queue",
            required(KEY, key),
            optional(BigInteger, "runs core_milli cpu_milli gpu_milli energy_milli"),
            optional(BigInteger, "core_runs cpu_runs gpu_runs energy_runs busy_milli held_milli"),
            optional(BigInteger, "jobs completed judged ran_milli asked_milli"),
            optional(Text, "waits", "A histogram of the waits."),
            sqlite_with_rowid=False,
        )


def _port() -> Columns:
    return required(Text, "fabric guid") + required(BigInteger, "port")


def _event() -> Columns:
    return required(LargeBinary, "event")


def _health() -> None:
    change = required(BigInteger, "at_ms") + required(Text, "digest")
    order = required(BigInteger, "batch place") + required(Text, "fabric kind")
    create("fabric_changes", "at_ms digest", change, order, _event())
    create("fabric_layouts", "fabric", required(Text, "fabric"), required(JSON, "layout"))
    report = required(Text, "host") + optional(Text, "device") + required(Boolean, "up")
    create("fabric_local_ports", "fabric guid port", _port(), report)
    record = required(Text, "fabric") + required(BigInteger, "number")
    create("fabric_records", "fabric number", record, _event())
    create("health_hosts", "cluster host", required(Text, "cluster host status"), _event())
    for name in ("health_alerts", "allocation_alerts"):
        alert = required(Text, "id") + required(BigInteger, "version")
        times = required(BigInteger, "since_ms") + optional(BigInteger, "resolved_ms")
        create(name, "id", alert, required(Text, "status kind summary"), times)
    for name in ("health_fabric_spells", "health_measured_spells"):
        times = required(BigInteger, "since_ms") + optional(BigInteger, "until_ms")
        fault = required(Text, "kind summary") + optional(Text, "fabric")
        places = required(JSON, "switches hosts")
        create(name, "id since_ms", required(Text, "id"), times, fault, places, index="until_ms")


def _measurements() -> None:
    def hour() -> Columns:
        sums = required(BigInteger, "hour_ms sent_bytes received_bytes wait_ticks error_count")
        peaks = optional(Double, "peak_send_bytes_per_s peak_receive_bytes_per_s")
        return sums + peaks + required(JSON, "errors") + required(Boolean, "exact")

    latest = required(BigInteger, "at_ms") + required(Text, "latest") + required(JSON, "excess")
    create("port_counters", "fabric guid port", _port(), latest, hour())
    create("port_hours", "hour_ms fabric guid port", _port(), hour())
    fault = required(Text, "counter") + required(Boolean, "stuck")
    create("port_faults", "fabric guid port", _port(), fault, required(BigInteger, "until_ms"))
    create(
        "nettest_series",
        "id",
        required(Text, "id cluster") + optional(Text, "tool transport test source target"),
        optional(BigInteger, "size_bytes participants") + required(Boolean, "throttled"),
        optional(Text, "document") + required(BigInteger, "at_ms"),
        optional(Double, "rtt_us rtt_min_us rtt_mean_us rtt_p99_us"),
        optional(Double, "bandwidth_bytes_per_s bus_bandwidth_bytes_per_s"),
        optional(Text, "error") + required(Boolean, "timed_out") + optional(Text, "file"),
        required(BigInteger, "samples failures"),
        optional(Double, "usual_rtt_us usual_bandwidth_bytes_per_s") + required(JSON, "recent"),
    )
    create("nettest_undated", "id", required(Text, "id"))


def _rank_and_allocate() -> None:
    for name in ("rank_view", "allocate_view"):
        record = required(BigInteger, "version changed_ms") + optional(Text, "value")
        create(name, key := "kind cluster name", required(Text, key), record, index="changed_ms")
    ranking = required(BigInteger, "version") + required(Text, "digest")
    create("rank_published", "profile", required(Text, "profile"), ranking)
    charge = required(BigInteger, "version") + required(Double, "charge")
    create("allocation_charges", key := "account day cluster", required(Text, key), charge)
    state = required(Text, "id") + required(BigInteger, "sequence") + required(Text, "status")
    reservation = optional(Text, "account") + optional(Double, "reserved")
    create("allocations", "id", state, reservation, _event())
    op.create_index("allocations_by_sequence", "allocations", ["sequence"])
    op.create_index("allocations_by_status", "allocations", ["status", "sequence"])
