"""Against a real Slurm."""

import time

import pytest

from pipeline.accounting.live import sacct
from streams.clock import DAY_MS, now_ms
from streams.sources.runner import SOURCES, SourceState
from testbed.services.servers import wait_for

FORGERY = "x|y\n999|test|batch|root|root|root|COMPLETED"


def ended(slurm, job_ids, runs=1):
    """Sacct's own id, state and core-seconds of each run of these jobs, once none is left going."""
    options = ["-anPXD", "-S", "now-1days", "-j", ",".join(job_ids), "-o", "JobID,State,CPUTimeRAW"]
    rows = [line.split("|") for line in slurm.run("sacct", *options).splitlines()]
    going = slurm.run("squeue", "-h", "-j", ",".join(job_ids), check=False).strip()
    done = not going and not any(state in ("RUNNING", "PENDING") for _, state, _ in rows)
    return rows if done and len(rows) >= runs else None


def test_polled_totals_equal_saccts_own(site, slurm):
    site.configure(
        timezone="Asia/Tokyo", accounting={"sacct": [{"command": [str(slurm.programs / "sacct")]}]}
    )
    slurm.run("sacctmgr", "-i", "add", "account", "polled")
    slurm.run("sacctmgr", "-i", "add", "user", "root", "account=polled")
    wait_for(lambda: "polled" in slurm.run("scontrol", "show", "assoc_mgr"), "the account")
    plain = slurm.submit("srun sleep 2", "-c2", "--account=polled", "--comment=gridtide:run 2")
    odd = slurm.submit("exit 3", "--account=polled", f"--job-name={FORGERY}")
    array = slurm.submit("sleep 1", "--array=0-2", "--account=polled")
    requeued = slurm.submit("sleep 600", "--account=polled")
    held = slurm.submit("true", "--hold", "--account=polled")
    wait_for(lambda: ended(slurm, [plain, odd, array], 5), "the short jobs")
    site.run("run", "--once")  # while one is running and one is pending
    slurm.run("scontrol", "requeuehold", requeued)
    wait_for(
        lambda: "PENDING" in slurm.run("squeue", "-h", "-j", requeued, "-o", "%T"), "the requeue"
    )
    time.sleep(1.1)  # two rows of a job that end in the same second are one run
    slurm.run("scancel", requeued, held)
    rows = wait_for(lambda: ended(slurm, [plain, odd, array, requeued, held], 8), "all jobs")
    site.run("run", "--once")

    jobs = site.json("jobs", "--account", "polled")
    assert sorted((job["job_id"], job["core_s"]) for job in jobs) == sorted(
        (id_, int(core_s)) for id_, _, core_s in rows
    )
    assert "requeued" in {job["state"] for job in jobs}
    [total] = (row for row in site.json("usage", "--by", "account") if row["account"] == "polled")
    assert (total["jobs"], total["core_s"]) == (len(rows), sum(int(row[2]) for row in rows))
    by_id = {job["job_id"]: job for job in jobs}
    assert (by_id[odd]["name"], by_id[odd]["exit_code"]) == (FORGERY, 3)
    assert by_id[plain]["allocation_id"] == "run 2"
    assert site.events("dead-letters") == []


@pytest.mark.parametrize("form", ["--parsable2", "--parsable"])
def test_all_of_sacct_s_columns_load_whatever_the_texts_hold(site, slurm, form):
    options = "--job-name=a|b\nc", "--comment=gridtide:d|e", "--cpus-per-task=2"
    job_id = slurm.submit("env | sort\n# then\necho | cat", *options)
    wait_for(lambda: ended(slurm, [job_id]), "the job")
    wait_for(lambda: "a|b" in slurm.run("sacct", "-j", job_id), "its name, which may come later")
    (site.folder / "all").write_text(slurm.run("sacct", form, "-o", "ALL", "-j", job_id))
    site.run("ingest", site.folder / "all")
    [job] = site.json("jobs")
    assert (job["name"], job["allocation_id"], job["cpus"]) == ("a|b\nc", "d|e", 2)


def test_overlapping_polls_publish_a_job_once(site, slurm):
    poll = {"command": [str(slurm.programs / "sacct")], "every": 0.2, "backfill": "1h"}
    site.configure(accounting={"sacct": [poll]})

    def published():
        return [job["job_id"] for job in site.events("accounting.jobs")]

    first = slurm.submit("true")
    wait_for(lambda: ended(slurm, [first]), "the first job")
    with site.running("--only", "sources"):
        wait_for(lambda: first in published(), "the first job's event")
        second = slurm.submit("sleep 1")
        wait_for(lambda: second in published(), "the second job's event")
    # A job is sent again only if it has changed, as when its steps' figures arrive after it.
    events = list(map(str, site.events("accounting.jobs")))
    assert len(events) == len(set(events))


def test_a_poll_that_fails_leaves_the_position_where_it_was(site):
    site.configure(
        accounting={"sacct": [{"command": "false"}, {"command": "true", "cluster": "b"}]}
    )
    site.run("run", "--once", "--only", "sources", status=3)
    states = {state["error"]: state["position"] for state in site.events("sources")}
    assert states == {
        "false exited with status 1: ": None,
        "true did not print sacct's header": None,
    }


async def test_no_job_is_lost_when_the_clock_was_ahead(site, slurm, monkeypatch):
    monkeypatch.setattr(sacct, "SLACK_S", 0)
    poll = {"command": [str(slurm.programs / "sacct")], "overlap": 1, "backfill": "1h"}
    site.configure(accounting={"sacct": [poll]})

    def polled(ahead_ms=0):
        monkeypatch.setattr(sacct, "now_ms", lambda: now_ms() + ahead_ms)
        site.run("run", "--once", "--only", "sources,usage")
        return {job["job_id"] for job in site.json("jobs")}

    polled()
    polled(2 * DAY_MS)
    meanwhile = slurm.submit("true")
    wait_for(lambda: ended(slurm, [meanwhile]), "the job")
    time.sleep(2.1)  # so that the overlap does not reach it
    assert meanwhile in polled()

    site.run("forget", "--cluster", site.json("jobs")[0]["cluster"], "--yes")
    released = SourceState(name="sacct", at_ms=now_ms(), position=now_ms() // 1000 + 10**7)
    async with site.open() as app:
        await app.log.publish(SOURCES.encode([released]))
    assert meanwhile in polled()
