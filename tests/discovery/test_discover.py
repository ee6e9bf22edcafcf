"""`gridtide fabric discover` on ibsim."""

import re

import pytest

from pipeline.fabric.tracker import Tracker
from streams.clock import now_ms
from testbed.sites import public_data

DUMPS = {
    "selene-compute.txt": (666, 4341, 12_852),
    "topograph-example.txt": (40, 582, 1114),
    "loginoff.txt": (8, 144, 192),
    "ufm-small.txt": (2, 13, 16),
    "router-2x.txt": (1, 5, 6),
}


def by_ibnetdiscover(sim):
    """Its nodes and links, read here without gridtide's own parser."""
    kinds = {"Switch": "switch", "Ca": "adapter", "Rt": "router"}
    nodes, links = set(), set()
    for line in sim.run("ibnetdiscover").splitlines():
        if node := re.match(r'(Switch|Ca|Rt)\t(\d+) "\w-(\w+)"\s+# "(.*)"', line):
            guid = node[3]
            nodes.add((guid, kinds[node[1]], node[4].strip(), int(node[2])))
        elif port := re.match(r'\[(\d+)\].*?"\w-(\w+)"\[(\d+)\].* (\d+x\w+)', line):
            links.add((*sorted([(guid, int(port[1])), (port[2], int(port[3]))]), port[4]))
    return nodes, links


async def topology_of(site):
    async with site.open() as app:
        return (await Tracker.load(app.log, "default")).topology


def discover(site, *options):
    (found,) = site.json("fabric", "discover", *options)
    return found


def changes(site, *options):
    return [(change["kind"], change["what"]) for change in discover(site, *options)["changes"]]


@pytest.mark.parametrize("dump", DUMPS)
async def test_it_finds_exactly_what_ibnetdiscover_finds(site, simulate, dump):
    sim = simulate(site, public_data(f"fabric/{dump}"))
    found = discover(site)
    assert (found["switches"], found["adapters"], found["links"]) == DUMPS[dump]
    topology = await topology_of(site)
    nodes, links = by_ibnetdiscover(sim)
    assert {node[:4] for node in topology.nodes.values()} == nodes
    assert {link[:3] for link in topology.links.values()} == links


def test_it_needs_no_configuration_and_a_repeat_publishes_nothing(site, sim):
    (site.folder / "config.yaml").unlink()
    assert re.search(r"default +5 +6 +0 +12", site.run("fabric", "discover").stdout)
    published = site.events("fabric.changes")
    assert changes(site) == []
    assert site.events("fabric.changes") == published


def test_a_dump_of_the_same_fabric_agrees_with_it(site, sim):
    site.run("ingest", "-", stdin=sim.run("ibnetdiscover"))
    assert changes(site) == []


def test_a_pulled_cable_and_a_silent_switch_remove_nothing(site, sim, cabling):
    discover(site)
    sim.console(f"Unlink {cabling.id('leaf2')}[1]", f"Error {cabling.id('leaf3')} 100")
    done = site.run("fabric", "discover")
    assert done.stderr.splitlines() == [
        "region_unreachable: leaf3 (silent)",
        "link_down: n03 HCA-1[1] – leaf2[1]",
        "Nothing answered beyond 2 ports that are up. What lies there is unknown.",
    ]
    assert re.search(r"default +5 +6 +0 +11 +1 +1", done.stdout)


def test_a_short_walk_says_nothing_of_what_lies_further(site, sim):
    assert discover(site, "--max-hops", 2)["switches"] == 3
    assert discover(site)["switches"] == 5
    assert changes(site, "--max-hops", 2) == []


def test_a_node_name_map_renames(site, sim, cabling):
    discover(site)
    guid = cabling.guids["leaf2"]
    names = f'\ufeff# racks\r\n\r\n{guid:#018X}\t"rack #2"  # moved\r\n0x1 "not here"\r\n'
    (site.folder / "names").write_text(names)
    site.configure(fabric={"discovery": {"node_name_map": "names"}})
    assert changes(site) == [("node_renamed", "switch rack #2, was leaf2")]
    (site.folder / "names").write_text("leaf2 is rack 2\n")
    assert "names:1: expected" in site.run("fabric", "discover", status=2).stderr


def test_a_collector_whose_own_port_is_down_publishes_no_fabric(site, sim, cabling):
    sim.console(f"Unlink {cabling.id('leaf1')}[1]")
    assert "port is down" in site.run("fabric", "discover", status=3).stderr
    assert site.events("fabric.changes") == []


def test_a_device_that_is_not_there_is_explained(site, sim):
    refusal = site.run("fabric", "discover", "--device", "mlx5_9", status=3).stderr
    assert "cannot open mlx5_9" in refusal


def test_the_rate_cap_holds(site, sim):
    """The walk takes 69 questions, so at 20 a second it cannot end within three seconds."""
    site.configure(fabric={"discovery": {"max_mads_per_s": 20}})
    started_ms = now_ms()
    discover(site)
    assert site.events("fabric.changes")[0]["at_ms"] - started_ms > 3000


def test_two_swapped_cables_are_two_moves(site, sim, cabling):
    discover(site)
    leaf2, leaf3 = cabling.id("leaf2"), cabling.id("leaf3")
    sim.console(f"Unlink {leaf2}[1]", f"Unlink {leaf3}[1]")
    sim.console(f"Link {leaf2}[1] {cabling.id('n05 HCA-1')}[1]")
    sim.console(f"Link {leaf3}[1] {cabling.id('n03 HCA-1')}[1]")
    assert changes(site) == [
        ("link_moved", "n03 HCA-1[1] – leaf3[1], was n03 HCA-1[1] – leaf2[1]"),
        ("link_moved", "n05 HCA-1[1] – leaf2[1], was n05 HCA-1[1] – leaf3[1]"),
    ]


def test_counters_need_a_subnet_manager_and_say_so(site, sim):
    assert "11 nodes have no LID" in site.run("fabric", "discover", "--counters", 0.1).stderr
