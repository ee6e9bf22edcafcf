"""What the `health` consumer keeps of the network tests."""

import sqlalchemy as sa

METADATA = sa.MetaData()

SERIES = sa.Table(
    "nettest_series",
    METADATA,
    # What was measured; the id is a hash of it
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("cluster", sa.Text, nullable=False),
    sa.Column("tool", sa.Text),
    sa.Column("transport", sa.Text),
    sa.Column("test", sa.Text),
    sa.Column("source", sa.Text),
    sa.Column("target", sa.Text),
    sa.Column("size_bytes", sa.BigInteger),
    sa.Column("participants", sa.BigInteger),
    sa.Column("throttled", sa.Boolean, nullable=False),
    sa.Column("document", sa.Text),  # stands in for the endpoints, where a file names neither
    # The latest sample
    sa.Column("at_ms", sa.BigInteger, nullable=False),
    sa.Column("rtt_us", sa.Double),
    sa.Column("rtt_min_us", sa.Double),
    sa.Column("rtt_mean_us", sa.Double),
    sa.Column("rtt_p99_us", sa.Double),
    sa.Column("bandwidth_bytes_per_s", sa.Double),
    sa.Column("bus_bandwidth_bytes_per_s", sa.Double),
    sa.Column("error", sa.Text),
    sa.Column("timed_out", sa.Boolean, nullable=False),
    sa.Column("file", sa.Text),
    # Over time
    sa.Column("samples", sa.BigInteger, nullable=False),
    sa.Column("failures", sa.BigInteger, nullable=False),
    sa.Column("usual_rtt_us", sa.Double),
    sa.Column("usual_bandwidth_bytes_per_s", sa.Double),
    sa.Column("recent", sa.JSON, nullable=False),
    info={"expires": True},
)

UNDATED = sa.Table(
    "nettest_undated",
    METADATA,
    sa.Column("id", sa.Text, primary_key=True),  # a hash of a sample that came without a time
    info={"expires": True},
)
