"""Slurm's and HTCondor's output, from synthetic files."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.ranking.events import JobListing, QueuedJob
from pipeline.ranking.formats import FORMATS
from pipeline.ranking.formats.reports import batches
from pipeline.ranking.state.records import running_jobs
from tests.ranking.rig import Rig, cluster, read

GIB = 2**30
SINFO = """\
PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST
batch*       up 2-00:00:00      3   idle n[1-3]
batch*       up 2-00:00:00      1  idle* n4
short        up      30:00      1  alloc n1
old       drain   infinite      1   idle n2
"""
SLOT = """\
MyType = "Machine"
Name = "{}@wn1"
Machine = "wn1"
State = "{}"
Cpus = {}
Memory = {}
OpSys = "LINUX"
TotalCpus = 8.0
TotalMemory = 8192

"""


def wrapped(number):
    return {"set": True, "infinite": False, "number": number}


def job(id_, state, **more):
    return {"job_id": id_, "job_state": [state], "partition": "batch", "cpus": wrapped(1), **more}


def squeue(*jobs, **more):
    return json.dumps({"jobs": jobs, "last_backfill": wrapped(0), **more}, indent=1)


NODE = {
    "node": {"state": ["MIXED", "DRAIN"]},
    "nodes": {"nodes": ["g1", "g2"]},
    "cpus": {"allocated": 8, "total": 64, "minimum": 32},
    "memory": {"minimum": 4096, "allocated": 1024},
    "gres": {"total": "gpu:a100:4(S:0-1)", "used": "gpu:a100:1(IDX:0)"},
    "features": {"total": "ib,avx"},
    "reason": {"description": "fans"},
    "partition": {"name": "gpu", "maximums": {"time": wrapped(60)}, "partition": {"state": ["UP"]}},
}
RUNNING = job(
    9,
    "RUNNING",
    array_job_id=wrapped(7),
    array_task_id=wrapped(3),
    nodes="n[1-2]",
    comment="gridtide:run-1",
    tres_alloc_str="cpu=6,mem=3G,gres/gpu=2",
    job_resources={
        "nodes": {
            "allocation": [
                {"name": "n1", "cpus": {"count": 4}},
                {"name": "n2", "cpus": {"count": 2}},
            ]
        }
    },
)


async def test_plain_sinfo_gives_partitions_limits_and_closed_nodes(store):
    rig = Rig(store, clusters={"alpha": cluster()})
    assert await rig.load(SINFO, "alpha") == []
    assert rig.ranks() == {"alpha/short": 0, "alpha/batch": -1200}
    assert list(rig.ranks("Requirements = other.GlueCEPolicyMaxWallClockTime > 30;")) == [
        "alpha/batch"
    ]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + SINFO.replace("\n", "\r\n"),
        f"Mon Mar 02 09:00:00 2026\n\n{SINFO}\n\n",
        *(
            "".join(mark.join(line.split()) + "\n" for line in SINFO.splitlines())
            for mark in "|;\t"
        ),
        SINFO + SINFO,
        SINFO.rstrip(),
    ],
)
async def test_sinfo_as_people_save_it_gives_the_same_hosts(saved):
    assert await read(saved) == await read(SINFO)


async def test_a_table_cut_short_yields_no_half_row_and_removes_no_host():
    [listing], [rejection] = await read(SINFO + "big up infinite 1 idle n")
    assert rejection.startswith("6: ")
    assert listing.changes_only
    assert "big" not in listing.queues


async def test_newer_sinfo_json_groups_nodes_and_names_its_cluster():
    meta = {"slurm": {"version": {"major": "24"}, "cluster": "north"}}
    [listing], _ = await read(json.dumps({"sinfo": [NODE], "meta": meta}))
    assert (listing.cluster, listing.queues["gpu"].max_wall_s) == ("north", 3600)
    host = listing.hosts[1]
    assert (host.name, host.cpus, host.ram_bytes, host.gpus) == ("g2", 32, 4 * GIB, 4)
    assert (host.used_cpus, host.used_gpus, host.closed) == (4, 1, "mixed+drain: fans")


async def test_squeue_tells_running_waiting_and_held_jobs_apart():
    array = job(7, "PENDING", array_job_id=7, array_task_string="4-9%2", state_reason="Priority")
    limited = job(8, "PENDING", state_reason="QOSMaxJobsPerUserLimit")
    [listing], _ = await read(squeue(RUNNING, array, limited, job(1, "COMPLETED")))
    found = {one.job_id: (one.state, one.tasks) for one in listing.jobs}
    assert found == {"7_3": ("running", 1), "7_[4-9%2]": ("waiting", 6), "8": ("held", 1)}
    ours = listing.jobs[0]
    assert (ours.host_cpus, ours.ram_bytes, ours.gpus) == ({"n1": 4, "n2": 2}, 3 * GIB, 2)
    assert ours.allocation_id == "run-1"


async def test_an_outage_of_slurm_is_not_taken_for_an_empty_queue():
    events, [rejection] = await read(
        squeue(errors=[{"error": "Unable to contact slurm controller"}])
    )
    assert not events
    assert "Unable to contact" in rejection
    [listing], _ = await read(squeue(errors=[]))
    assert (listing.jobs, listing.changes_only) == ([], False)


async def test_squeue_cut_short_keeps_its_whole_jobs():
    [listing], [rejection] = await read(squeue(RUNNING, job(2, "PENDING"))[:-150])
    assert ([one.job_id for one in listing.jobs], listing.changes_only) == (["7_3"], True)
    assert rejection[0].isdigit()


async def test_squeues_table_is_refused_with_the_remedy():
    table = (
        "  JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n  1 batch a b R 0:01 1 n1\n"
    )
    assert "squeue --json" in (await read(table))[1][0]


def test_a_long_list_arrives_in_parts_that_replace_the_old_one(store):
    def listed(numbers):
        jobs = [QueuedJob(job_id=str(n), state="running", name="x" * 1000) for n in numbers]
        return [v for p in batches([JobListing(cluster="a", jobs=jobs)]) for v in p.values]

    parts = listed(range(1, 4000, 2))
    assert len(parts) > 1
    rig = Rig(store).report(*listed(range(0, 5000, 50))).report(*parts)
    assert sorted(int(one["job_id"]) for one in rig.query(running_jobs)) == list(range(1, 4000, 2))


async def test_a_machines_slots_add_up_to_one_host(store):
    rig = Rig(store)
    text = SLOT.format("slot1", "Unclaimed", 5, 4096) + SLOT.format(
        "slot1_1", "Claimed", 3, "2*2048"
    )
    [listing], _ = await read(text)
    [host] = listing.hosts
    assert (host.cpus, host.used_cpus, host.used_ram_bytes, host.closed) == (8, 3, 4 * GIB, None)
    await rig.load(text, "pool")
    jdl = 'Requirements = other.OpSys == "LINUX"; Rank = other.GlueCEStateFreeCPUs;'
    assert rig.ranks(jdl) == {"pool": 5}
    await rig.load(SLOT.format("slot1", "Drained", 8, 8192), "pool")
    assert rig.row("pool")["hosts_down"] == 1


ODD = st.sampled_from(
    [None, -1, 1e308, 10**30, "", "\0", "\ud800", "n[", [], [[]], {}, {"a": {}}, True]
)


@given(st.sampled_from([*RUNNING, "cluster", "submit_time", "array_task_string", "name"]), ODD)
async def test_an_odd_value_in_a_job_costs_at_most_that_job(key, value):
    events, _ = await read(squeue(RUNNING | {key: value}, job(2, "PENDING")))
    assert "2" in [one.job_id for listing in events for one in listing.jobs]


@given(st.sampled_from(list(NODE)), ODD)
async def test_an_odd_value_in_a_node_costs_at_most_that_node(key, value):
    good = NODE | {"nodes": {"nodes": ["good"]}}
    [listing], _ = await read(json.dumps({"sinfo": [NODE | {key: value}, good]}))
    assert "good" in [host.name for host in listing.hosts]


async def test_squeue_is_read_past_comments_prompts_and_a_long_first_job():
    plain = squeue({"comment": "x" * 70_000} | RUNNING, job(2, "PENDING"))
    noisy = "# queue\n" + plain.replace("\n  {", "\n# next\n[ann@head ~]$ \n  {")
    [listing], rejections = await read(noisy)
    assert ([one.job_id for one in listing.jobs], rejections) == (["2", "7_3"], [])


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"jobs": [{"name": "job_state", "nodes": [{"real_memory": 1}], "sinfo": []}]}),
        "NodeName=n[1-4] CPUs=8 RealMemory=8000 State=UNKNOWN\n",
        'JobStatus = 4\nArgs = "x; MyType = \\"Machine\\""\n',
        "Id|Partition|NodeList|Submit|ElapsedRaw\n7|a|n1|2026-03-01T08:00:00|60\n",
        "dn: is not a name\nobjectClass: top\n",
    ],
)
def test_another_tools_file_is_not_taken(text):
    assert not [known.name for known in FORMATS if known.recognise(text)]


async def test_a_slots_counts_may_be_expressions_of_any_of_its_attributes():
    slot = SLOT.format("slot1", "Claimed", "DetectedCpus / 2", '"4096"')
    slot = slot.replace("8.0", 'DetectedCpus\nDetectedCpus = 8\nGPUs = size(Ids)\nIds = {"a"}')
    [listing], [rejection] = await read(slot + SLOT.format("slot2", "Claimed", "Unset", 1))
    [host] = listing.hosts
    assert (host.cpus, host.used_cpus, host.used_ram_bytes, host.gpus) == (8, 4, 4 * GIB, 1)
    assert "Cpus does not come to a number" in rejection


async def test_prompts_and_comments_between_slots_cost_none():
    text = SLOT.format("slot1", "Unclaimed", 5, 4096) + SLOT.format("slot2", "Claimed", 3, 4096)
    noisy = text.replace("\n\n", "\n# note\n[ann@cm ~]$ condor_status -l a=b\n", 1)
    assert await read(noisy) == await read(text)


async def test_slots_as_json_give_the_same_host():
    slot = {"MyType": "Machine", "Name": "slot1@wn1", "Machine": "wn1", "State": "Claimed"}
    slot |= {"Cpus": "/Expr(Detected / 2)/", "Detected": 8, "Memory": 4096, "OpSys": "LINUX"}
    text = json.dumps([slot | {"TotalCpus": 8.0, "TotalMemory": 8192}], indent=2)
    assert await read(text) == await read(SLOT.format("slot1", "Claimed", 4, 4096))
