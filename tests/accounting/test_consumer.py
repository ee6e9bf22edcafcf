from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from random import Random
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from pipeline.accounting.events import (
    JOBS,
    MAX_FINISHED,
    USAGE,
    AccountCharges,
    DailyUsage,
    FinishedJobs,
    Job,
)
from pipeline.accounting.usage import runs, tally
from pipeline.accounting.usage.queries import Selection, jobs_during, latest_jobs
from pipeline.accounting.usage.reports import usage_report
from pipeline.accounting.usage.settings import Rate
from pipeline.accounting.usage.tables import JOB_TABLE, METADATA
from pipeline.app.migrations import MIGRATIONS
from pipeline.app.wiring import USAGE_CONSUMER
from pipeline.site.results import as_json
from streams.deadletters import DEAD_LETTERS
from streams.errors import BadConfig
from streams.settings import StoreSettings
from streams.store.database import Store
from testbed.driver import START_MS, Driver

HOUR_MS = 3_600_000


def ms(text):
    return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000)


def job(job_id="1", end="2026-03-02T12:00", **fields):
    least = {"cluster": "a", "job_id": job_id, "ended_ms": ms(end)}
    return least | {"account": "p", "cpus": 2, "wall_s": 3600} | fields


class Usage(Driver):
    def __init__(self, store, **settings):
        super().__init__(USAGE_CONSUMER, store, **settings)

    def feed(self, *events):
        return self.send({JOBS: events})

    def feed_under_rules_1(self, *events):
        self.task.spec = replace(self.spec, rules=1)
        self.feed(*events)
        self.task.spec = self.spec
        return self

    def report(self, *by, zone="UTC", rates=(), **selection):
        rates = [Rate(**rate) for rate in rates]
        return as_json(self.query(usage_report, by, Selection(**selection), zone, rates))

    def column(self, key, figure, **options):
        return {row[key]: row[figure] for row in self.report(key, **options)}

    def jobs(self, **selection):
        return as_json(self.query(lambda db: list(latest_jobs(db, Selection(**selection)))))

    def told(self, kind):
        return [event for event in self.emitted(USAGE) if isinstance(event, kind)]

    def tables(self):
        def read(db):
            tables = METADATA.sorted_tables
            return {t.name: db.execute(sa.select(t).order_by(*t.primary_key)).all() for t in tables}

        return self.query(read)


@pytest.fixture
def usage(store):
    return Usage(store)


def test_the_table_has_the_fields_of_the_event():
    assert JOB_TABLE.c.keys() == list(Job.model_fields)


def test_a_repeat_changes_nothing_and_says_nothing(each_store):
    usage = Usage(each_store)
    first = job(name='a "b",\n\\.', user=None, hosts="", subjob=False, extra={"qos": "é"})
    before = usage.feed(first, first).tables()
    assert usage.feed(first).emitted(USAGE) == []
    assert usage.tables() == before
    assert usage.report()[0]["jobs"] == 1
    assert usage.jobs()[0].items() >= first.items()


@pytest.mark.parametrize("together", [True, False])
def test_the_last_value_wins_but_a_null_erases_nothing(usage, together):
    records = [
        job(user="ann", state="failed", extra={"qos": "low", "gid": 7}),
        job(account="q", cpus=4, wall_s=None, started_ms=ms("2026-03-02T10:00")),
        job(account=None, cpus=None, state="unknown", extra={"qos": "high", "gid": None}),
    ]
    for batch in [records] if together else [[record] for record in records]:
        usage.feed(*batch)
    (stored,) = usage.jobs()
    assert [stored[name] for name in ("user", "state", "wall_s")] == ["ann", "failed", 3600]
    assert stored["extra"] == {"qos": "high", "gid": 7}
    assert usage.column("account", "core_s") == {"q": 14_400}


@pytest.mark.parametrize("together", [True, False])
def test_a_record_seen_before_changes_nothing_until_it_is_forgotten(each_store, together):
    usage = Usage(each_store)
    first, part, mended = job(cpu_s=-0.0), job(cpus=None), job(account="q")
    records = [first, part, mended, first, part]
    for batch in [records] if together else [[record] for record in records]:
        usage.feed(*batch)
    assert usage.column("account", "jobs") == {"q": 1}
    usage.feed({"kind": "forget", "cluster": "a"}, mended, first)
    assert usage.column("account", "jobs") == {"p": 1}


def test_batches_under_the_first_rules_let_the_last_record_win(usage):
    usage.feed_under_rules_1(job(), job(account="q")).feed_under_rules_1(job())
    assert usage.column("account", "jobs") == {"p": 1}


def correction(values, **chosen):
    return {"kind": "correct", "cluster": "a", "values": values, "by": "ann", "at_ms": 1} | chosen


def test_what_a_person_has_set_outranks_every_record(each_store):
    usage = Usage(each_store).feed(job(user="bob"), job("2"))
    usage.feed(correction({"account": "q", "user": None}, job_id="1"))
    charges = {event.account: event.days for event in usage.told(AccountCharges)}
    assert charges == {"p": {"2026-03-02": 2}, "q": {"2026-03-02": 2}}
    usage.feed(job(user="bob"), job(account="r", user="cy", cpus=4), job("2", cpus=1))
    assert usage.column("account", "core_s") == {"p": 3600, "q": 14_400}
    usage.feed(correction({"account": "s"}, account="q"), job(account="t", user="di"))
    assert [(run["account"], run["user"]) for run in usage.jobs()] == [("p", None), ("s", None)]
    assert not any(usage.feed({"kind": "forget", "cluster": "a"}).tables().values())


def test_a_correction_that_makes_one_run_impossible_changes_none(usage):
    usage.feed(job("1", "2026-03-01"), job("2", "2026-03-03"))
    before = usage.tables()
    usage.feed(correction({"started_ms": ms("2026-03-02")}, account="p"))
    (letter,) = usage.emitted(DEAD_LETTERS)
    assert letter.reason == "job 1 cannot be corrected so: it ends before it starts"
    assert usage.tables() == before


def test_a_correction_refunds_the_account_that_was_charged(usage):
    usage.feed(job()).feed(job(account="q"))
    charges = {event.account: event.days for event in usage.told(AccountCharges)}
    assert charges == {"p": {"2026-03-02": 0}, "q": {"2026-03-02": 2}}
    (daily,) = usage.told(DailyUsage)
    assert [(r.account, r.user, r.jobs, r.core_s) for r in daily.rows] == [
        ("p", None, 0, 0),
        ("q", None, 1, 7200),
    ]
    assert usage.told(FinishedJobs) == []


def test_usage_is_spread_over_the_days_of_the_site_across_a_clock_change(store):
    usage = Usage(store, timezone="Europe/London")
    usage.feed(job(end="2026-03-30T00:00", cpus=1, wall_s=25 * 3600))
    rows = usage.report("day", zone="Europe/London")
    assert [(row["day"], row["core_s"] / 3600, row["jobs"]) for row in rows] == [
        ("2026-03-28", 1, 0),
        ("2026-03-29", 23, 0),
        ("2026-03-30", 1, 1),
    ]


def test_what_no_job_measured_is_null_and_not_zero(usage):
    usage.feed(job(gpus=0))
    (row,) = usage.report()
    assert row["gpu_s"] == 0
    unknown = ("cpu_s", "energy_j", "cpu_efficiency", "success_rate", "wait_p50_s")
    assert [row[name] for name in unknown] == [None] * 5


def test_ratios_count_only_the_jobs_that_have_both_sides(usage):
    usage.feed(
        job("1", cpu_s=3600, state="completed", requested_wall_s=14_400),
        job("2", state="timeout"),
        job("3", cpus=None, cpu_s=50, state="unknown", wall_s=None, requested_wall_s=5),
    )
    (row,) = usage.report()
    assert [row[n] for n in ("cpu_efficiency", "success_rate", "request_accuracy")] == [
        0.5,
        0.5,
        0.25,
    ]


def test_wait_percentiles_merge_across_days_and_follow_corrections(usage):
    def waited(number, wait_s):
        started_ms = ms("2026-03-01") + number * HOUR_MS
        times = {"submitted_ms": started_ms - wait_s * 1000, "started_ms": started_ms}
        return job(str(number), **times, ended_ms=started_ms + 1000)

    usage.feed(*(waited(n, 10**6) for n in range(1, 1001)))
    usage.feed(*(waited(n, n * 10) for n in range(1, 1001)))
    (row,) = usage.report()
    found = [row[f"wait_p{percent}_s"] for percent in (50, 90, 99)]
    assert found == pytest.approx([5000, 9000, 9900], rel=0.045)


def test_a_job_has_its_derived_properties(each_store):
    times = {"submitted_ms": ms("2026-03-02T08:00"), "started_ms": ms("2026-03-02T11:00")}
    usage = Usage(each_store).feed(
        job(**times, wall_s=None, requested_wall_s=7200, state="completed", cpu_s=1800),
        job("0", cpus=None, wall_s=None),
    )
    derived = {
        "wall_s": 3600,
        "wait_s": 10_800,
        "core_s": 7200,
        "core_wait_s": 21_600,
        "cpu_efficiency": 0.25,
        "request_accuracy": 0.5,
        "running_share": 0.25,
        "expected_end_ms": ms("2026-03-02T13:00"),
        "serial": False,
        "success": True,
    }
    full, bare = usage.jobs()
    assert {name: full[name] for name in derived} == derived
    assert {bare[name] for name in derived} == {None}


def test_a_sub_job_is_recorded_but_not_counted(usage):
    usage.feed(job(subjob=True, allocation_id="x"))
    assert (len(usage.jobs()), usage.report()[0]["jobs"], usage.emitted(USAGE)) == (1, 0, [])


RATES = [
    {"core_hour": 10},
    {"since": "2026-03-15", "core_hour": 20},
    {"queue": "gpu", "gpu_hour": 100},
]


def test_each_day_is_charged_at_the_rate_of_its_queue_and_date(store):
    usage = Usage(store, usage={"rates": RATES})
    usage.feed(job("1", "2026-03-15T00:30"), job("2", queue="gpu", gpus=3))
    (charges,) = usage.told(AccountCharges)
    assert charges.days == {"2026-03-02": 300, "2026-03-14": 10, "2026-03-15": 20}
    assert usage.column("month", "charge", rates=RATES) == {"2026-03": 330}


def test_what_no_rate_covers_is_free_and_not_charged_in_another_unit(usage):
    usage.feed(job("1"), job("2", "2026-03-20"))
    assert usage.report(rates=RATES[1:])[0]["charge"] == 40


def test_changed_rates_publish_the_charges_again(each_store):
    usage = Usage(each_store).feed(job())
    usage.configure(usage={"rates": RATES})
    assert [event.days for event in usage.send().told(AccountCharges)] == [{"2026-03-02": 20}]
    usage.configure(usage={"rates": RATES}, clusters={"b": {}})
    assert usage.send().emitted(USAGE) == []


def test_a_charge_names_the_allocation_that_it_ends_unless_the_run_was_requeued(usage):
    usage.feed(job("1", allocation_id="x", state="requeued"), job("2", allocation_id="y"))
    (charges,) = usage.told(AccountCharges)
    assert (charges.days, charges.ended_allocations) == ({"2026-03-02": 4}, ["y"])


def test_only_the_latest_finished_jobs_of_a_large_batch_are_passed_on(usage):
    usage.feed(*(job(str(n), ended_ms=10**12 - n) for n in range(1000)))
    (finished,) = usage.told(FinishedJobs)
    assert finished.ended_ms == list(range(10**12 - MAX_FINISHED + 1, 10**12 + 1))


def test_a_day_with_many_users_is_published_whole_in_bounded_events(usage):
    usage.feed(*(job(str(n), user=f"u{n}", allocation_id=f"a{n}") for n in range(2100)))
    assert len({row.user for event in usage.told(DailyUsage) for row in event.rows}) == 2100
    assert sum(len(event.ended_allocations) for event in usage.told(AccountCharges)) == 2100


def test_forget_takes_back_what_came_before_it_in_its_range(each_store):
    usage = Usage(each_store).feed(job("1", "2026-03-01"), job("2", "2026-03-02"), job(cluster="b"))
    forget = {"kind": "forget", "cluster": "a"}
    span = {"since_ms": ms("2026-03-02"), "until_ms": ms("2026-03-04")}
    usage.feed(job("3", "2026-03-03"), job("4", "2026-03-04"), forget | span, job("5"))
    assert [run["job_id"] for run in usage.jobs(cluster="a")] == ["4", "5", "1"]
    assert usage.column("cluster", "core_s") == {"a": 3 * 7200, "b": 7200}
    usage.feed(forget, forget | {"cluster": "b"}, forget | {"cluster": "never seen"})
    assert not any(usage.tables().values())
    assert {charge for event in usage.told(AccountCharges) for charge in event.days.values()} == {0}


def test_a_new_time_zone_is_not_mixed_with_the_old_until_a_rebuild(usage):
    usage.feed(job("1", "2026-03-02T20:00"))
    usage.configure(timezone="Asia/Tokyo")
    usage.feed(job("2", "2026-03-02T20:00"))
    assert [(e.day, e.timezone) for e in usage.told(DailyUsage)] == [("2026-03-02", "UTC")]
    with pytest.raises(BadConfig, match="gridtide rebuild"):
        usage.report(zone="Asia/Tokyo")
    usage.feed({"kind": "rebuild", "cluster": "a", "timezone": "Asia/Tokyo"})
    assert usage.column("day", "jobs", zone="Asia/Tokyo") == {"2026-03-03": 2}
    assert usage.told(AccountCharges)[0].days == {"2026-03-02": 0, "2026-03-03": 4}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"started_ms": ms("2027-01-01")}, "it ends before it starts"),
        ({"started_ms": 0}, "it ran for more than 400 days"),
        ({"wall_s": 401 * 86_400}, "it ran for more than 400 days"),
        ({"ended_ms": ms("2191-01-01")}, "it ends more than a day from now"),
        ({"ended_ms": START_MS + 25 * HOUR_MS}, "it ends more than a day from now"),
        ({"ended_ms": ms("2026-03-02") // 1000}, "it ends in 1970"),
        (
            {"kind": "correct", "values": {"cpus": -1}, "by": "x", "at_ms": 1},
            "correct.values: cpus",
        ),
        ({"cpus": 10**8, "wall_s": 10**6}, "it held more than"),
        ({"cpus": 2**63}, "cpus: "),
        ({"user": "a\0"}, "user: "),
        ({"kind": "rebuild", "timezone": "Mars"}, "rebuild.timezone: "),
    ],
)
def test_an_impossible_record_becomes_a_dead_letter(usage, fields, reason):
    usage.feed(job("1"), job("2", **fields))
    (letter,) = usage.emitted(DEAD_LETTERS)
    assert letter.reason.startswith(reason)
    assert usage.report()[0]["jobs"] == 1


def test_the_most_extreme_records_are_taken_back_without_a_trace(each_store):
    usage = Usage(each_store).feed(job(cpu_s=0.001))
    before = usage.report("day")
    usage.feed_under_rules_1(
        job("far", ended_ms=7_258_118_399_999, wall_s=316_224_000, energy_j=10**14),
        job("early", ended_ms=0, wall_s=316_224_000, requested_wall_s=1e-300),
        job("wide", "2026-03-02T13:00", cpus=10**8, wall_s=1, cpu_s=10**13),
        job("wide", "2026-03-02T13:00", cpus=None, wall_s=316_224_000),
    )
    assert usage.report()[0]["jobs"] == len(usage.jobs()) == 4
    assert usage.emitted(USAGE)
    forget = {"kind": "forget", "cluster": "a"}
    usage.feed(forget | {"until_ms": 1}, forget | {"since_ms": ms("2026-03-02T12:01")})
    assert usage.report("day") == before


def test_jobs_that_overlap_a_range_are_found_however_long_they_ran(each_store):
    usage = Usage(each_store).feed(
        job("long", "2026-03-20", wall_s=30 * 86_400, hosts="n[1-2]"),
        job("before", "2026-03-01", hosts="n1"),
        job("after", "2026-03-03T01:00", hosts="n1"),
        job("nowhere"),
    )
    found = usage.query(lambda db: list(jobs_during(db, "a", ms("2026-03-02"), ms("2026-03-03"))))
    assert [(run["job_id"], run["hosts"]) for run in found] == [("long", "n[1-2]")]


ZONE = "America/Santiago"  # its clocks change at midnight


def traffic(seed):
    """Synthetic batches of runs, repeats and corrections."""
    random = Random(seed)
    ends = [ms("2026-03-25") + random.randrange(70 * 24) * HOUR_MS for _ in range(60)]

    def record():
        number = random.randrange(len(ends))
        span_ms = random.choice([0, 7, HOUR_MS, random.randrange(200 * HOUR_MS)])
        optional = {
            "user": random.choice(["ann", "Bob", "é"]),
            "account": random.choice("pq"),
            "started_ms": ends[number] - span_ms,
            "submitted_ms": ends[number] - 300 * HOUR_MS,
            "wall_s": random.randrange(10**8) / 1000,
            "cpus": random.randrange(100),
        }
        least = {"cluster": "ab"[number % 2], "job_id": str(number), "ended_ms": ends[number]}
        return least | {k: v for k, v in optional.items() if random.random() < 0.5}

    records = [record() for _ in range(100)]
    return [random.choices(records, k=random.randrange(1, 70)) for _ in range(5)]


def expected(batches, since_ms, until_ms):
    """Core-seconds and jobs by user and day, worked out in the plainest way."""
    merged, records = defaultdict(dict), [record for batch in batches for record in batch]
    for at, record in enumerate(records):
        if record not in records[:at]:
            merged[record["job_id"]] |= record
    core_s, jobs = Counter(), Counter()
    days = [date(2026, 3, 1) + timedelta(n) for n in range(120)]
    edges = [int(datetime.combine(day, time(), ZoneInfo(ZONE)).timestamp()) * 1000 for day in days]
    for run in merged.values():
        end = run["ended_ms"]
        start = run.get("started_ms", end - round(run.get("wall_s", 0) * 1000))
        whole = run.get("cpus", 0) * run.get("wall_s", (end - start) / 1000)
        for day, opens, closes in zip(days, edges, edges[1:], strict=False):
            opens, closes = max(opens, since_ms), min(closes, until_ms)
            key, ends_here = (run.get("user"), str(day)), opens <= end < closes
            overlap = max(0, min(end, closes) - max(start, opens))
            core_s[key] += whole * (Fraction(overlap, end - start) if end > start else ends_here)
            jobs[key] += ends_here
    return +core_s, +jobs


@pytest.mark.parametrize("seed", range(3))
def test_totals_equal_a_plain_calculation_over_any_range(tmp_path, store, seed, monkeypatch):
    monkeypatch.setattr(tally, "MAX_PARTS", 40)
    monkeypatch.setattr(runs, "PAGE_ROWS", 20)
    usage, batches = Usage(store), traffic(seed)
    for batch in batches:
        usage.feed(*batch)
    usage.feed(*({"kind": "rebuild", "cluster": c, "timezone": ZONE} for c in "ab"))
    random = Random(seed)
    for since_ms, hours in (0, 10**6), (ms("2026-03-30T09:30"), 1000), (ms("2026-04-20T09:00"), 5):
        span = {"since_ms": since_ms, "until_ms": since_ms + hours * HOUR_MS + random.randrange(99)}
        core_s, jobs = expected(batches, **span)
        rows = {(r["user"], r["day"]): r for r in usage.report("user", "day", zone=ZONE, **span)}
        assert +Counter({key: row["jobs"] for key, row in rows.items()}) == jobs
        found = {key: row["core_s"] for key, row in rows.items() if row["core_s"]}
        assert found == pytest.approx(dict(core_s), abs=0.01)
        (total,) = usage.report(zone=ZONE, **span)
        assert round((total["core_s"] or 0) * 1000) == sum(round(s * 1000) for s in found.values())
    whole_ms = sum(round((run["core_s"] or 0) * 1000) for run in usage.jobs())
    assert usage.report(zone=ZONE)[0]["core_s"] == whole_ms / 1000


def test_both_stores_give_the_same_rows_and_bytes_with_or_without_restarts(store, postgres):
    url = postgres.new_database()
    with closing(Store(None, StoreSettings(url=url), MIGRATIONS)) as other:
        one, two = (Usage(s, timezone=ZONE, usage={"rates": RATES}) for s in (store, other))
        for batch in traffic(9):
            two.restart()
            assert one.feed(*batch).emitted(USAGE) == two.feed(*batch).emitted(USAGE)
        assert one.tables() == two.tables()
        assert one.jobs() == two.jobs()
        assert one.report("month", "user", zone=ZONE) == two.report("month", "user", zone=ZONE)
