"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "worker_outbox",
        sa.Column("consumer", sa.Text(), nullable=False),
        sa.Column("partition", sa.Integer(), nullable=False),
        sa.Column("batch", sa.BigInteger(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("records", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("consumer", "partition", "batch", "topic"),
    )
    op.create_table(
        "worker_progress",
        sa.Column("consumer", sa.Text(), nullable=False),
        sa.Column("partition", sa.Integer(), nullable=False),
        sa.Column("batch", sa.BigInteger(), nullable=False),
        sa.Column("progress", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON()),
        sa.PrimaryKeyConstraint("consumer", "partition"),
    )
    op.create_table(
        "worker_replayed",
        sa.Column("consumer", sa.Text(), nullable=False),
        sa.Column("snapshot", sa.Text()),
        sa.PrimaryKeyConstraint("consumer"),
    )
    op.create_table(
        "jobs",
        sa.Column("cluster", KEY, nullable=False),
        sa.Column("job_id", KEY, nullable=False),
        sa.Column("ended_ms", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.Column("group", sa.Text()),
        sa.Column("account", sa.Text()),
        sa.Column("queue", sa.Text()),
        sa.Column("state", sa.Text()),
        sa.Column("exit_code", sa.BigInteger()),
        sa.Column("submitted_ms", sa.BigInteger()),
        sa.Column("started_ms", sa.BigInteger()),
        sa.Column("wall_s", sa.Double()),
        sa.Column("cpu_s", sa.Double()),
        sa.Column("requested_wall_s", sa.Double()),
        sa.Column("nodes", sa.BigInteger()),
        sa.Column("cpus", sa.BigInteger()),
        sa.Column("gpus", sa.BigInteger()),
        sa.Column("ram_bytes", sa.BigInteger()),
        sa.Column("energy_j", sa.Double()),
        sa.Column("hosts", sa.Text()),
        sa.Column("allocation_id", sa.Text()),
        sa.Column("subjob", sa.Boolean()),
        sa.Column("extra", sa.Text()),
        sa.PrimaryKeyConstraint("cluster", "ended_ms", "job_id"),
    )
    op.create_table(
        "usage_clusters",
        sa.Column("cluster", KEY, nullable=False),
        sa.Column("timezone", sa.Text(), comment="The zone of its days."),
        sa.Column(
            "rates", sa.Text(), comment="The rates at which its charges were last published."
        ),
        sa.Column("latest_ms", sa.BigInteger(), comment="No job of it ended later."),
        sa.Column("longest_ms", sa.BigInteger(), comment="No job of it ran longer."),
        sa.PrimaryKeyConstraint("cluster"),
    )
    op.create_table(
        "usage_daily",
        sa.Column("cluster", KEY, nullable=False),
        sa.Column("day", KEY, nullable=False),
        sa.Column("account", KEY, nullable=False),
        sa.Column("user", KEY, nullable=False),
        sa.Column("queue", KEY, nullable=False),
        sa.Column("runs", sa.BigInteger()),
        sa.Column("core_milli", sa.BigInteger()),
        sa.Column("cpu_milli", sa.BigInteger()),
        sa.Column("gpu_milli", sa.BigInteger()),
        sa.Column("energy_milli", sa.BigInteger()),
        sa.Column("core_runs", sa.BigInteger()),
        sa.Column("cpu_runs", sa.BigInteger()),
        sa.Column("gpu_runs", sa.BigInteger()),
        sa.Column("energy_runs", sa.BigInteger()),
        sa.Column("busy_milli", sa.BigInteger()),
        sa.Column("held_milli", sa.BigInteger()),
        sa.Column("jobs", sa.BigInteger()),
        sa.Column("completed", sa.BigInteger()),
        sa.Column("judged", sa.BigInteger()),
        sa.Column("ran_milli", sa.BigInteger()),
        sa.Column("asked_milli", sa.BigInteger()),
        sa.Column("waits", sa.Text(), comment="A histogram of the waits."),
        sa.PrimaryKeyConstraint("cluster", "day", "account", "user", "queue"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "usage_monthly",
        sa.Column("cluster", KEY, nullable=False),
        sa.Column("day", KEY, nullable=False),
        sa.Column("account", KEY, nullable=False),
        sa.Column("user", KEY, nullable=False),
        sa.Column("queue", KEY, nullable=False),
        sa.Column("runs", sa.BigInteger()),
        sa.Column("core_milli", sa.BigInteger()),
        sa.Column("cpu_milli", sa.BigInteger()),
        sa.Column("gpu_milli", sa.BigInteger()),
        sa.Column("energy_milli", sa.BigInteger()),
        sa.Column("core_runs", sa.BigInteger()),
        sa.Column("cpu_runs", sa.BigInteger()),
        sa.Column("gpu_runs", sa.BigInteger()),
        sa.Column("energy_runs", sa.BigInteger()),
        sa.Column("busy_milli", sa.BigInteger()),
        sa.Column("held_milli", sa.BigInteger()),
        sa.Column("jobs", sa.BigInteger()),
        sa.Column("completed", sa.BigInteger()),
        sa.Column("judged", sa.BigInteger()),
        sa.Column("ran_milli", sa.BigInteger()),
        sa.Column("asked_milli", sa.BigInteger()),
        sa.Column("waits", sa.Text(), comment="A histogram of the waits."),
        sa.PrimaryKeyConstraint("cluster", "day", "account", "user", "queue"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "fabric_changes",
        sa.Column("at_ms", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("batch", sa.BigInteger(), nullable=False),
        sa.Column("place", sa.BigInteger(), nullable=False),
        sa.Column("fabric", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("at_ms", "digest"),
    )
    op.create_table(
        "fabric_layouts",
        sa.Column("fabric", sa.Text(), nullable=False),
        sa.Column("layout", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("fabric"),
    )
    op.create_table(
        "fabric_local_ports",
        sa.Column("fabric", sa.Text(), nullable=False),
        sa.Column("guid", sa.Text(), nullable=False),
        sa.Column("port", sa.BigInteger(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("device", sa.Text()),
        sa.Column("up", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("fabric", "guid", "port"),
    )
    op.create_table(
        "fabric_records",
        sa.Column("fabric", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("fabric", "number"),
    )
    op.create_table(
        "health_alerts",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("since_ms", sa.BigInteger(), nullable=False),
        sa.Column("resolved_ms", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "health_fabric_spells",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("since_ms", sa.BigInteger(), nullable=False),
        sa.Column("until_ms", sa.BigInteger()),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("fabric", sa.Text()),
        sa.Column("switches", sa.JSON(), nullable=False),
        sa.Column("hosts", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", "since_ms"),
    )
    op.create_index("ix_health_fabric_spells_until_ms", "health_fabric_spells", ["until_ms"])
    op.create_table(
        "health_hosts",
        sa.Column("cluster", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("cluster", "host"),
    )
    op.create_table(
        "health_measured_spells",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("since_ms", sa.BigInteger(), nullable=False),
        sa.Column("until_ms", sa.BigInteger()),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("fabric", sa.Text()),
        sa.Column("switches", sa.JSON(), nullable=False),
        sa.Column("hosts", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", "since_ms"),
    )
    op.create_index("ix_health_measured_spells_until_ms", "health_measured_spells", ["until_ms"])
    op.create_table(
        "nettest_series",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("cluster", sa.Text(), nullable=False),
        sa.Column("tool", sa.Text()),
        sa.Column("transport", sa.Text()),
        sa.Column("test", sa.Text()),
        sa.Column("source", sa.Text()),
        sa.Column("target", sa.Text()),
        sa.Column("size_bytes", sa.BigInteger()),
        sa.Column("participants", sa.BigInteger()),
        sa.Column("throttled", sa.Boolean(), nullable=False),
        sa.Column("document", sa.Text()),
        sa.Column("at_ms", sa.BigInteger(), nullable=False),
        sa.Column("rtt_us", sa.Double()),
        sa.Column("rtt_min_us", sa.Double()),
        sa.Column("rtt_mean_us", sa.Double()),
        sa.Column("rtt_p99_us", sa.Double()),
        sa.Column("bandwidth_bytes_per_s", sa.Double()),
        sa.Column("bus_bandwidth_bytes_per_s", sa.Double()),
        sa.Column("error", sa.Text()),
        sa.Column("timed_out", sa.Boolean(), nullable=False),
        sa.Column("file", sa.Text()),
        sa.Column("samples", sa.BigInteger(), nullable=False),
        sa.Column("failures", sa.BigInteger(), nullable=False),
        sa.Column("usual_rtt_us", sa.Double()),
        sa.Column("usual_bandwidth_bytes_per_s", sa.Double()),
        sa.Column("recent", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "nettest_undated", sa.Column("id", sa.Text(), nullable=False), sa.PrimaryKeyConstraint("id")
    )
    op.create_table(
        "port_counters",
        sa.Column("fabric", sa.Text(), nullable=False),
        sa.Column("guid", sa.Text(), nullable=False),
        sa.Column("port", sa.BigInteger(), nullable=False),
        sa.Column("at_ms", sa.BigInteger(), nullable=False),
        sa.Column("latest", sa.Text(), nullable=False),
        sa.Column("excess", sa.JSON(), nullable=False),
        sa.Column("hour_ms", sa.BigInteger(), nullable=False),
        sa.Column("sent_bytes", sa.BigInteger(), nullable=False),
        sa.Column("received_bytes", sa.BigInteger(), nullable=False),
        sa.Column("wait_ticks", sa.BigInteger(), nullable=False),
        sa.Column("error_count", sa.BigInteger(), nullable=False),
        sa.Column("peak_send_bytes_per_s", sa.Double()),
        sa.Column("peak_receive_bytes_per_s", sa.Double()),
        sa.Column("errors", sa.JSON(), nullable=False),
        sa.Column("exact", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("fabric", "guid", "port"),
    )
    op.create_table(
        "port_faults",
        sa.Column("fabric", sa.Text(), nullable=False),
        sa.Column("guid", sa.Text(), nullable=False),
        sa.Column("port", sa.BigInteger(), nullable=False),
        sa.Column("counter", sa.Text(), nullable=False),
        sa.Column("stuck", sa.Boolean(), nullable=False),
        sa.Column("until_ms", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("fabric", "guid", "port"),
    )
    op.create_table(
        "port_hours",
        sa.Column("fabric", sa.Text(), nullable=False),
        sa.Column("guid", sa.Text(), nullable=False),
        sa.Column("port", sa.BigInteger(), nullable=False),
        sa.Column("hour_ms", sa.BigInteger(), nullable=False),
        sa.Column("sent_bytes", sa.BigInteger(), nullable=False),
        sa.Column("received_bytes", sa.BigInteger(), nullable=False),
        sa.Column("wait_ticks", sa.BigInteger(), nullable=False),
        sa.Column("error_count", sa.BigInteger(), nullable=False),
        sa.Column("peak_send_bytes_per_s", sa.Double()),
        sa.Column("peak_receive_bytes_per_s", sa.Double()),
        sa.Column("errors", sa.JSON(), nullable=False),
        sa.Column("exact", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("hour_ms", "fabric", "guid", "port"),
    )
    op.create_table(
        "allocate_view",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("cluster", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("changed_ms", sa.BigInteger(), nullable=False),
        sa.Column("value", sa.Text()),
        sa.PrimaryKeyConstraint("kind", "cluster", "name"),
    )
    op.create_index("ix_allocate_view_changed_ms", "allocate_view", ["changed_ms"])
    op.create_table(
        "allocation_alerts",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("since_ms", sa.BigInteger(), nullable=False),
        sa.Column("resolved_ms", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "allocation_charges",
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("cluster", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("charge", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("account", "day", "cluster"),
    )
    op.create_table(
        "allocations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("account", sa.Text()),
        sa.Column("reserved", sa.Double()),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("allocations_by_sequence", "allocations", ["sequence"])
    op.create_index("allocations_by_status", "allocations", ["status", "sequence"])
    op.create_table(
        "rank_published",
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("profile"),
    )
    op.create_table(
        "rank_view",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("cluster", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("changed_ms", sa.BigInteger(), nullable=False),
        sa.Column("value", sa.Text()),
        sa.PrimaryKeyConstraint("kind", "cluster", "name"),
    )
    op.create_index("ix_rank_view_changed_ms", "rank_view", ["changed_ms"])
