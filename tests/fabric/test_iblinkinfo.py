import io
import random
import re
from contextlib import suppress
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.fabric.events import CHANGES, announced
from pipeline.fabric.iblinkinfo import read_link_lists
from pipeline.fabric.tracker import Tracker
from streams.errors import BadInput
from testbed.cabling import two_level
from testbed.fat_tree import SIGNALLING, FatTree
from testbed.services.ibsim import Ibsim

both_forms = pytest.mark.parametrize("form", [FatTree.link_list, FatTree.link_lines])


async def topology(load, fabric="default"):
    return (await Tracker.load(load.log, fabric)).topology


def observed(tracker, text):
    lines, records = enumerate(io.StringIO(text), 1), []
    for listed in read_link_lists(lines, lambda *rejected: None, tracker.topology):
        records += tracker.observe(listed.observation(1))
    return records


async def test_the_real_tools_forms_follow_each_other_without_a_change(load, tmp_path):
    cabling = two_level(2, 2, 1)
    cabling.add("dual HCA-1", 2)
    for leaf in ("leaf1", "leaf2"):
        cabling.join(leaf, "dual HCA-1")
    simulator = Ibsim(tmp_path / "ibsim", cabling.write(tmp_path / "fabric.txt"))
    try:
        texts = [simulator.run("iblinkinfo")]
        simulator.manage()
        commands = ["iblinkinfo", "iblinkinfo --line -p", "ibnetdiscover -p", "ibnetdiscover"]
        texts += [simulator.run(*command.split()) for command in commands]
        simulator.console(f"Error {cabling.id('leaf2')} 100")
        silent = simulator.run("iblinkinfo")
    finally:
        simulator.stop()
    for number, pair in enumerate(permutations(texts, 2)):
        for text in pair:
            changes = await load(re.sub("# Topology.*", "", text), cluster=f"c{number}")
            counts = (await topology(load, f"c{number}")).counts()
            assert (changes, load.complaint, load.notes) == ([], "", "")
            assert (counts["switches"], counts["adapters"], counts["links"]) == (3, 5, 8)
    assert await load(silent, cluster="c0") == ["region_unreachable"]
    assert (load.records[0].cause, load.records[0].names) == ("silent", ["leaf2"])


@both_forms
@pytest.mark.parametrize("speed", SIGNALLING)
def test_every_speed_is_told_apart(form, speed):
    tracker = Tracker("ib")
    observed(tracker, form(FatTree(4, radix=4, rate=f"2x{speed}")))
    assert {link.rate for link in tracker.topology.links.values()} == {f"2x{speed}"}


@both_forms
async def test_adapters_get_their_nodes_guids_later_and_keep_their_faults(load, fabric, form):
    await load(form(fabric), now_s=fabric.at_s)
    fabric.narrow("leaf1", 1, "1xQDR")
    assert await load(form(fabric), now_s=fabric.at_s) == ["link_degraded"]
    assert await load(fabric.dump()) == []
    known = await topology(load)
    assert (set(known.nodes), len(known.faulty)) == (set(fabric.guids.values()), 1)


@pytest.mark.parametrize("forms", list(permutations([FatTree.link_list, FatTree.dump])))
async def test_adapters_with_consecutive_guids_are_not_mixed_up(load, fabric, forms):
    fabric.guids["n0002 HCA-1"] = f"{int(fabric.guids['n0001 HCA-1'], 16) + 1:016x}"
    for form in forms:
        assert (await load(form(fabric), now_s=fabric.at_s), load.complaint) == ([], "")


@both_forms
async def test_lists_appended_to_one_file_are_taken_in_turn(load, fabric, form):
    text = form(fabric)
    fabric.power_off("leaf2")
    assert await load(text + form(fabric)) == ["region_unreachable", *["link_down"] * 4]


async def test_a_list_of_switches_only_updates_the_adapters_that_are_known(load, fabric):
    await load(fabric.dump())
    fabric.narrow("leaf1", 1, "1xQDR")
    fabric.replace("n0002 HCA-1")
    fabric.rename("n0002 HCA-1", "new HCA-1")
    assert await load(fabric.link_list().partition("CA:")[0]) == ["link_degraded"]
    assert "left out" in load.notes


async def test_a_list_of_adapters_only_updates_their_links(load, fabric):
    await load(fabric.dump())
    fabric.narrow("leaf1", 1, "1xQDR")
    assert await load("".join(fabric.link_list().partition("CA:")[1:])) == ["link_degraded"]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("2[  ] ==(", "x2 ==(", "dump:3: this is not a port"),
        ("Switch: ", "Swich ", "dump:2: this port has no node above it"),
        ("2[  ] ==(", "1/2/1[  ] ==(", "dump:3: it has ports' labels"),
    ],
)
async def test_a_bad_row_is_named_and_no_link_falls_for_it(load, fabric, old, new, complaint):
    await load(fabric.dump())
    assert await load(fabric.link_list().replace(old, new, 1)) == []
    assert load.complaint.startswith(complaint)


@both_forms
def test_a_list_cut_anywhere_takes_nothing_away(form):
    fabric, tracker = FatTree(4, radix=4), Tracker("ib")
    tracker.observe(fabric.observation())
    text = form(fabric)
    for size in range(0, len(text), 7):
        assert announced(observed(tracker, text[:size])) == [], text[:size]


@given(st.integers(), st.text('[]"=:()x09af \t\n\0', max_size=4))
def test_no_damage_breaks_the_reader_or_gives_an_invalid_record(seed, junk):
    rng, fabric, tracker = random.Random(seed), FatTree(4, radix=4), Tracker("ib")
    text = fabric.link_list(line=rng.random() < 0.5)
    for _ in range(3):
        at = rng.randrange(len(text))
        text = text[:at] + junk + text[at + rng.randrange(4) :]
        with suppress(BadInput):
            records = observed(tracker, text)
            assert list(map(CHANGES.decode, CHANGES.encode(records).values)) == records
