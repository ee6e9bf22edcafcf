"""The options of a plan, on a real Slurm."""

import shlex

from testbed.services.servers import wait_for
from testbed.services.slurm import slurm  # noqa: F401


def test_a_job_launched_as_planned_counts_once_and_ends_its_allocation(site, slurm):  # noqa: F811
    programs = {name: str(slurm.programs / name) for name in ("sinfo", "squeue")}
    site.configure(ranking={"slurm": {"cluster": "test", **programs}})

    def cores():
        site.run("run", "--once", "--only", "sources")
        [host] = site.json("allocations", "--by-host")
        return host["cpu_allocated"], host["cpu_other"], host["cpu_free"]

    assert cores() == (0, 0, 8)
    id_ = "it's run; 2"
    plan = site.json("allocate", id_, "--cpu", 2, "--ram", "1GiB", "--count", 2, "--time", "1h")
    assert plan["ce"] == "test/batch"  # the other partition allows half an hour
    jobs = [slurm.submit("sleep 600", *shlex.split(plan["sbatch"])), slurm.submit("sleep 600")]
    try:
        wait_for(lambda: slurm.run("squeue", "-h", "-o%T").split() == ["RUNNING"] * 2, "the jobs")
        listed = slurm.run("squeue", "-h", "-j", jobs[0], "-o%k|%C|%m|%l|%N").strip()
        assert listed == f"gridtide:{id_}|4|2G|1:00:00|node01"
        assert cores() == (4, 1, 3)
    finally:
        slurm.run("scancel", *jobs)

    def records():
        columns = "JobID,Cluster,Start,End,State,NCPUS,Comment"
        return slurm.run("sacct", "-XP", "-j", jobs[0], "-o", columns)

    wait_for(lambda: "CANCELLED" in records(), "the accounting record")
    site.run("ingest", "-", stdin=records())
    assert [row["status"] for row in site.json("allocations")] == ["released"]
