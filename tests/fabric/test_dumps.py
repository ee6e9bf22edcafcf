import io
import random
import re
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.fabric.dumps import read_dumps
from pipeline.fabric.events import CHANGES, announced
from pipeline.fabric.history import rebuild
from pipeline.fabric.tracker import Tracker
from streams.errors import BadInput
from testbed.fat_tree import START_S, FatTree, parsed
from testbed.services.ibsim import Ibsim
from testbed.sites import public_data

CHATTER = """\
# rack 4: ask before [3] ==( is touched
ibwarn: [811] mad_rpc: _do_madrpc failed; dport (Lid 9)
switch1 [standalone: master] > enable
[1] 4242
[1]+  Done                    sleep 1
"""

GROUPED = """\
#
# Topology file: generated on Tue Mar  3 09:00:00 2026
#
# Initiated from node 00000000000000c0 port 00000000000000c1

Chassis 1 (guid 0xa0)

# Spine Nodes
vendid=0x8f1
devid=0x5a37
sysimgguid=0xa0\t\t# Chassis 1 (ISR2012)
switchguid=0xa0(a0)\t# ISR2012 Spine 1 Chip 1
Switch\t24 "S-00000000000000a0"\t\t# "spine #1" enhanced port 0 lid 1 lmc 0
[1]\t"S-00000000000000b0"[1]\t\t# "line "a"=1" lid 2 4xDDR

# Line Nodes
vendid=0x8f1
devid=0x5a38
switchguid=0xb0(b0)\t# ISR2012 Line 1 Chip 1
Switch\t24 "S-00000000000000b0"\t\t# "line "a"=1" base port 0 lid 2 lmc 0
[1]\t"S-00000000000000a0"[1]\t\t# "spine #1" lid 1 4xDDR
[13][ext 6]\t"H-00000000000000c0"[2](c2) \t\t# "n1 HCA-1" lid 3 4xFDR10 s=4 w=2 v=4

# Chassis Switches
# Chassis CAs
Non-Chassis Nodes

vendid=0x2c9
devid=0x6282
caguid=0xc0
Ca\t2 "H-00000000000000c0"\t\t# "n1 HCA-1"
[2](c2) \t"S-00000000000000b0"[13][ext 6]\t\t# lid 3 lmc 0 "line "a"=1" lid 2 4xFDR10
"""


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "selene-compute": (666, 4341, 12852),
        "ufm-small": (2, 13, 16),
        "topograph-example": (40, 582, 1114),
        "loginoff": (8, 144, 192),
        "avakas-ports": (25, 281, 569),
        "treydock-ports": (4, 3, 4),
        "router-2x": (1, 5, 6),
    }.items(),
)
async def test_real_dumps_give_their_counts_and_nothing_the_second_time(load, name, expected):
    text = public_data(f"fabric/{name}.txt").read_text()
    assert (await load(text), load.complaint) == ([], "")
    counts = (await Tracker.load(load.log, "default")).topology.counts()
    assert (counts["switches"], counts["adapters"], counts["links"]) == expected
    await load(text)
    assert (load.records, load.complaint) == ([], "")


def test_the_grouped_form_is_read_with_odd_descriptions():
    dump = parsed(GROUPED)
    assert dump.lacks() is None
    assert [(node.description, node.lid) for node in dump.nodes.values()] == [
        ("spine #1", 1),
        ('line "a"=1', 2),
        ("n1 HCA-1", 3),
    ]
    assert [(k.a.number, k.b.number, k.rate) for k in dump.links.values()] == [
        (1, 1, "4xDDR"),
        (13, 2, "4xFDR10"),
    ]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "[root@admin ~]# ibnetdiscover\n" + text + "[root@admin ~]# ",
        lambda text: text.replace(" ", "\xa0").replace("\n", "\x1b[0m\n"),
        lambda text: text.expandtabs().rstrip("\n"),
        lambda text: text.replace("\t", ""),
        lambda text: re.sub(r"[ \t]+", " ", text),
        lambda text: text.replace("\n", f"\n{CHATTER}"),
        lambda text: "".join(f"  {line}  \n\n" for line in text.splitlines()),
    ],
)
@pytest.mark.parametrize(
    "form", [FatTree.dump, FatTree.rows, FatTree.link_list, FatTree.link_lines]
)
async def test_a_dump_means_the_same_however_it_was_saved(load, fabric, resave, form):
    await load(fabric.dump())
    fabric.unplug("leaf2", 2)
    assert (await load(resave(form(fabric))), load.complaint) == (["link_down"], "")


async def test_ibdiagnets_dump_is_read_with_its_port_labels_and_its_own_time(load, fabric):
    await load(fabric.dump())
    fabric.unplug("leaf2", 2)
    header = "# File created at   : 2026-05-30 12:00:00 JST +0900\n"
    labelled = re.sub(r"\[(\d+)\]", r"[\1](1/\1/1)", fabric.dump())
    assert (await load(header + labelled), load.complaint) == (["link_down"], "")
    assert load.records[0].at_ms == datetime(2026, 5, 30, 3, tzinfo=UTC).timestamp() * 1000


async def test_an_older_dump_is_refused_even_if_the_newer_one_changed_nothing(load, fabric):
    first, second, third = fabric.dump(), fabric.dump(), fabric.dump()
    await load(first)
    assert await load(third) == []
    await load(second)
    assert load.records == []
    assert "dump:2: the dump is refused: it is from 2026-05-28 22:26:40, older" in load.complaint


async def test_a_dump_of_another_fabric_is_refused_and_fits_another_cluster(load, fabric):
    await load(fabric.dump())
    other = FatTree(8, radix=8, guid=0x9000).dump(7200)
    await load(other)
    assert load.records == []
    assert "shares no switch" in load.complaint
    await load(other, cluster="beta")
    assert (load.records[0].fabric, load.complaint) == ("beta", "")


async def test_of_two_dumps_with_one_time_the_later_loaded_stands(load, fabric):
    first = fabric.dump()
    fabric.unplug("leaf1", 1)
    second = fabric.dump(0)
    await load(first)
    assert await load(second) == ["link_down"]
    assert await load(first) == []
    assert "same time" in load.complaint
    assert (await load(second), load.complaint) == ([], "")


@pytest.mark.parametrize("ahead_s", [600, 9 * 3600, 365 * 86_400])
async def test_a_dump_from_the_future_does_not_shut_out_the_true_ones(load, fabric, ahead_s):
    async def links_down(at_s):
        [held] = await load.log.bounds(CHANGES)
        return (await rebuild(load.log, "default", held, at_s * 1000)).counts()["links_down"]

    now_s = START_S + 100
    stale = fabric.dump(-50)
    await load(fabric.dump(50), now_s)
    fabric.unplug("leaf1", 1)
    assert await load(ahead := fabric.dump(100 + ahead_s), now_s) == ["link_down"]
    assert (await load(stale, now_s), "older" in load.complaint) == ([], True)
    fabric.unplug("leaf1", 2)
    assert await load(fabric.dump(-ahead_s - 20), now_s) == ["link_down"]
    assert (await load(ahead, now_s), "older" in load.complaint) == ([], True)
    assert [await links_down(at_s) for at_s in (START_S, now_s, now_s + ahead_s)] == [0, 2, 2]


async def test_dumps_that_are_all_ahead_keep_their_order(load, fabric):
    first, second = fabric.dump(8 * 3600), fabric.dump()
    await load(second, START_S)
    await load(first, START_S)
    assert "older" in load.complaint


async def test_a_look_by_a_clock_far_behind_does_not_hide_earlier_moments(load, fabric):
    await load(fabric.dump(0))
    fabric.unplug("leaf1", 1)
    await load(fabric.dump())
    fabric.unplug("leaf1", 2)
    await load(fabric.rows(), now_s=5)
    [held] = await load.log.bounds(CHANGES)
    assert (await rebuild(load.log, "default", held, START_S * 1000)).counts()["links_down"] == 0


async def test_the_header_is_read_in_the_clusters_zone(load, fabric):
    await load(fabric.dump(0), timezone="Asia/Tokyo")
    assert load.records[0].at_ms == (START_S - 9 * 3600) * 1000


async def test_dumps_appended_to_one_file_are_taken_in_turn(load, fabric):
    text = fabric.dump()
    far = fabric.unplug("leaf1", 1)
    text += fabric.dump()
    fabric.plug(("leaf1", 1), far)
    assert await load(text + fabric.dump()) == ["link_down", "link_up"]


@pytest.mark.parametrize("form", [FatTree.dump, FatTree.rows])
def test_a_dump_cut_at_any_byte_takes_nothing_away(form):
    fabric, tracker = FatTree(4, radix=4, rate="4xFDR10"), Tracker("ib")
    tracker.observe(fabric.observation())
    text = form(fabric)
    for size in range(200, len(text) - len(text.splitlines()[-1])):
        lines = enumerate(text[:size].splitlines(keepends=True), 1)
        [dump] = read_dumps(lines, lambda *rejected: None)
        assert announced(tracker.observe(dump.observation(0))) == [], text[:size]
        assert dump.as_rows or dump.lacks(), text[:size]


async def test_a_dump_cut_short_is_reported_and_the_whole_one_still_loads(load, fabric):
    text = fabric.dump()
    await load(text[: len(text) // 3])
    assert "cut short" in load.complaint
    assert set(await load(text)) <= {"node_added", "link_up"}
    assert (await Tracker.load(load.log, "default")).topology.counts()["links"] == 16


async def test_a_bad_line_is_named_and_no_link_falls_for_it(load, fabric):
    await load(fabric.dump())
    assert await load(fabric.dump().replace('[2]\t"H-', '[2]\t"?-', 1)) == []
    assert load.complaint.startswith("dump:12: this is not a node or a port")


async def test_what_ibnetdiscover_says_timed_out_is_silent_and_not_gone(load, fabric):
    await load(fabric.dump())
    fabric.power_off("leaf2")
    complaints = "".join(
        f"src/query_smp.c:195; umad (DR path slid 0; dlid 0; 0,{up},2 Attr 0x11:0) bad status 110\n"
        for up in range(5, 9)
    )
    assert await load(complaints + fabric.dump()) == ["region_unreachable"]
    assert load.records[0].cause == "silent"


@given(st.integers(), st.text("[]\"'#()-x09af \t\n\0", max_size=4))
def test_no_damage_breaks_the_reader_or_gives_an_invalid_record(seed, junk):
    rng, fabric, tracker = random.Random(seed), FatTree(4, radix=4), Tracker("ib")
    tracker.observe(fabric.observation())
    text = rng.choice([fabric.dump(), fabric.rows()])
    for _ in range(3):
        at = rng.randrange(len(text))
        text = text[:at] + junk + text[at + rng.randrange(4) :]
    with suppress(BadInput):
        for dump in read_dumps(enumerate(io.StringIO(text), 1), lambda *rejected: None):
            records = tracker.observe(dump.observation(1)) + tracker.topology.checkpoint("ib")
            assert list(map(CHANGES.decode, CHANGES.encode(records).values)) == records


@pytest.mark.parametrize("name", ["loginoff.txt", "router-2x.txt"])
def test_every_form_that_ibnetdiscover_prints_gives_the_same_fabric(tmp_path, name):
    simulator = Ibsim(tmp_path, public_data(f"fabric/{name}"))
    try:
        forms = [[], ["-g"], ["-p"], ["-g", "-f"], ["-s"]]
        dumps = [parsed(simulator.run("ibnetdiscover", *form)) for form in forms]
    finally:
        simulator.stop()
    assert dumps[0].links
    for dump in dumps:
        dump.identify(dumps[0].nodes)
        assert (dump.lacks(), dump.links) == (None, dumps[0].links)
        assert {n[:3] for n in dump.nodes.values()} == {n[:3] for n in dumps[0].nodes.values()}
