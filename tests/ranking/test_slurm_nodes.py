"""sinfo's tables and scontrol's records. The files are synthetic, in Slurm's layouts."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.sites import public_data
from tests.ranking.rig import Rig, read

MIB = 2**20
NODE = """\
NodeName=n1 Arch=x86_64 CoresPerSocket=4
   CPUAlloc=2 CPUEfctv=12 CPUTot=16 CPULoad=0.50
   AvailableFeatures=ib,avx
   Gres=gpu:a100:2(S:0)
   OS=Linux 6.1.0 #1 SMP
   RealMemory=8000 AllocMem=100 FreeMem=N/A Sockets=2 Boards=1
   CoreSpecCount=2 CPUSpecList=6-7,14-15 MemSpecLimit=2000
   State=MIXED+DRAIN ThreadsPerCore=2 TmpDisk=0 Weight=1 Owner=N/A
   Partitions=batch,short
   BootTime=2026-03-01T08:00:00 SlurmdStartTime=2026-03-01T08:01:00
   CfgTRES=cpu=12,mem=8000M,billing=12,gres/gpu=2
   AllocTRES=cpu=2,mem=100M,gres/gpu=1
   Reason=fan rpm=0 [root@2026-03-02T09:00:00]
   Comment=was State=IDLE

"""
NODES = NODE + NODE.replace("n1", "n2").replace("MIXED+DRAIN", "MIXED")
TABLE = "PARTITION AVAIL TIMELIMIT CPUS STATE NODELIST\na* up 2-00:00:00 8 idle n[1,3]\n"


async def hosts(text):
    [listing], rejections = await read(text)
    assert rejections == []
    return {host.name: host for host in listing.hosts}


@pytest.mark.parametrize(
    ("column", "broken", "part", "fine"),
    [
        ("NODES(A/I/O/T)", "0/0/4/4", "1/2/1/4", "0/4/0/4"),
        ("NODES(A/I)", "0/0", "1/2", "0/4"),
        ("NODES(A", "0/0/4/", "1/2/1", "0/4/0/"),
        ("CPUS(A/I/O/T)", "0/0/32/32", "8/16/8/32", "0/32/0/32"),
    ],
)
async def test_counts_of_nodes_that_are_down_lower_the_rank(store, column, broken, part, fine):
    rig = Rig(store)
    rows = f"a {broken} a[1-4]\nb {part} b[1-4]\nc {fine} c[1-4]\n"
    assert await rig.load(f"PARTITION {column} NODELIST\n{rows}", "x") == []
    ranks = rig.ranks()
    assert (ranks["x/c"], ranks["x/b"]) == (0, -1200)
    assert ranks["x/a"] <= -3_600_000


async def test_partitions_that_share_nodes_agree_on_which_are_down():
    rows = "all 0/5/3/8 n[1-8]\nlow 0/3/1/4 n[1-4]\ndead 0/0/1/1 n2\n"
    found = await hosts(f"PARTITION NODES(A/I/O/T) NODELIST\n{rows}")
    assert sorted(name for name, host in found.items() if host.closed) == ["n2", "n7", "n8"]
    assert found["n2"].queues == ["all", "dead", "low"]


async def test_only_a_partition_that_is_up_and_has_nodes_is_ranked(store):
    rig = Rig(store)
    rows = "".join(f"{avail}q {avail} 1 idle n1\n" for avail in ("up", "down", "drain", "inact"))
    assert await rig.load(f"PARTITION AVAIL NODES STATE NODELIST\n{rows}e up 0 n/a \n", "x") == []
    assert list(rig.ranks()) == ["x/upq"]


async def test_a_list_of_nodes_alone_leaves_a_partition_down(store):
    rig = Rig(store)
    await rig.load("PARTITION AVAIL NODELIST\nbatch down n1\nshort up n1\nold up n1\n", "x")
    await rig.load(NODES, "x")
    assert list(rig.ranks()) == ["x/short"]


@pytest.mark.parametrize(
    "text",
    [
        "PARTI AVA TIMEL S:C:T STAT NODELIST\na* up 2-00: 2:2:2 idle n[1,3]\n",
        "HOSTNAMES PARTITION TIMELIMIT SOCKETS CORES THREADS\nn1 a 48:00:00 1 4 2\nn3 a 2d 1 4 2\n",
        "PARTITIONTIMELIMIT CPUS NODELIST\na        2-00:00:008    n[1,3]\n",
        'PARTITION,TIMELIMIT,CPUS,NODELIST\na,2 days 00:00:00,8.0,"n[1,3]"\n',
        "PARTITION,NODELIST,TIMELIMIT,CPUS\na,n[1,3],2-00:00:00,8\n",
        "PARTITION|REASON|TIMELIMIT|CPUS|NODELIST\na|x | y|2-00:00:00|8|n[1,3]\n",
        "PARTITION REASON TIMESTAMP TIMELIMIT CPUS NODELIST\na x y 6 Jun 12:14 2880 8 n[1,3]\n",
        TABLE.replace(" ", "\t", 5),
        '```\n"PARTITION"|"TIMELIMIT"|"CPUS"|"NODELIST"|""\n"a"|"2-0"|"8"|"n[1,3]"|""\n```\n',
        "# saved\n" * 20 + TABLE.replace("\n", "\n# note\n[ann@head ~]$ sinfo\n"),
        *(
            f"{date}\n{TABLE}" * 2
            for date in ("Mon Mar 02 09:00:00 2026", "2026-03-02T09:00:00Z", "02/03/2026 9:00 AM")
        ),
    ],
)
async def test_a_table_in_other_words_says_the_same(text):
    assert await read(text) == await read(TABLE)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("PARTITION CPUS(A/I/O/T)\na 0/8/0/8\n", "add %N"),
        ("REASON USER TIMESTAMP NODELIST\nfan root Unknown n1\n", "sinfo -R"),
        ("PARTITION,NODELIST,AVAIL_FEATURES\na,n1,ib,avx\n", "2: its lists hold commas"),
        ("PARTITION USER STATE NODELIST\na ann RUNNING n1\n", "2: RUNNING is a job's state"),
        (TABLE + "b up soon 8 idle n4\n", "3: 'soon' is not a duration"),
        (TABLE + "sinfo: error: Unable to contact slurm controller\n", "3: sinfo: error"),
        (NODES[: NODES.rindex("   Partitions")], "16: it is cut short"),
    ],
)
async def test_what_cannot_be_read_rightly_is_refused_with_the_reason(text, advice):
    assert advice in (await read(text))[1][0]


GROUP = {"nodes": {"nodes": ["n1"]}, "partition": {"name": "a"}}


@pytest.mark.parametrize("part", [TABLE, NODE, json.dumps({"sinfo": [GROUP]}, indent=2) + "\n"])
async def test_each_cluster_of_one_listing_keeps_its_own_nodes(part):
    text = f"CLUSTER: one\n{part}\nCLUSTER: two\n{part.replace('n1', 'm1').replace('n[', 'm[')}"
    listings, rejections = await read(text)
    assert [(one.cluster, one.hosts[0].name) for one in listings] == [("one", "n1"), ("two", "m1")]
    assert rejections == []


@pytest.mark.parametrize(
    "text",
    [
        NODES,
        NODES.replace("\n   ", " ").replace("\n\n", "\n"),
        NODES.replace("\n   ", "\n"),
        NODES.replace("\n\n", "\n# State=DOWN\n$ scontrol show node n2\n"),
        NODES.replace(" CPUEfctv=12", ""),
        NODES.replace(" CPUEfctv=12", "").replace("CoreSpecCount=2", ""),
    ],
)
async def test_scontrol_gives_what_jobs_can_have_of_each_node(text):
    one, two = (await hosts(text)).values()
    assert (one.cpus, one.ram_bytes, one.gpus) == (12, 6000 * MIB, 2)
    assert (one.used_cpus, one.used_ram_bytes, one.used_gpus) == (2, 100 * MIB, 1)
    assert (one.closed, two.closed) == ("mixed+drain: fan rpm=0", None)
    assert (one.queues, one.attributes) == (["batch", "short"], {"HostFeatures": ["ib", "avx"]})


async def test_a_reserved_core_is_one_cpu_where_threads_are_not_cpus():
    assert (await hosts(NODE.replace("CPUEfctv=12 CPUTot=16", "CPUTot=8")))["n1"].cpus == 6


async def test_scontrols_partitions_give_their_state_and_limit():
    [listing], _ = await read(NODES + "PartitionName=short\n   MaxTime=00:30:00\n   State=DRAIN\n")
    short = listing.queues["short"]
    assert (short.status, short.max_wall_s) == ("Draining", 1800)


@pytest.mark.parametrize(
    "document",
    [
        {"nodes": [{"name": "n1", "cpus": 8, "tres": "cpu=6,mem=8000M", "real_memory": 6000}]},
        {
            "nodes": [
                {"name": "n1", "cpus": 8, "threads": 2, "specialized_cores": 1}
                | {"real_memory": 8000, "specialized_memory": 2000}
            ]
        },
        {
            "sinfo": [
                GROUP
                | {"cpus": {"minimum": 8}, "threads": {"minimum": 2}, "memory": {"minimum": 8000}}
                | {"resource_spec": {"cpus": "7", "memory": 2000}}
            ]
        },
    ],
)
async def test_what_slurm_reserves_is_taken_off_in_json(document):
    host = (await hosts(json.dumps(document)))["n1"]
    assert (host.cpus, host.ram_bytes) == (6, 6000 * MIB)


@pytest.mark.parametrize("name", ["sinfo.json", "nodes.json"])
async def test_a_real_slurms_reserved_cores_and_memory_are_taken_off(name):
    found = await hosts(public_data(f"ranking/slurm/26.05/{name}").read_text())
    sizes = {name: (host.cpus, host.ram_bytes // MIB) for name, host in found.items()}
    assert sizes == {"node01": (8, 8000), "node02": (8, 8000), "node03": (6, 6000)}


@given(
    st.sampled_from([" ", "|", ",", "\t"]),
    st.lists(st.sampled_from(["NODES(A/I)", "CPUS(A/I/O/T)", "REASON", "MEMORY", "S:C:T"])),
    st.lists(st.sampled_from(["", "0/0/0/0", "9/9", "1", "n[1-2]", '"', "\0", "a b", "1e999"])),
)
async def test_an_odd_row_costs_no_other(mark, columns, cells):
    odd = f"{mark.join(['PARTITION', 'NODELIST', *columns])}\n{mark.join(cells)}\n"
    [listing], _ = await read(TABLE + odd)
    assert "n3" in [host.name for host in listing.hosts]
