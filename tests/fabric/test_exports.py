import json
import subprocess
from xml.etree import ElementTree as ET

from pipeline.fabric.exports import fountain_xml, graphviz, topology_conf
from pipeline.fabric.tracker import Tracker
from testbed.fat_tree import FatTree, parsed
from testbed.services.servers import require
from testbed.sites import public_data


def known(*observations):
    tracker = Tracker("ib")
    for seen in observations:
        tracker.observe(seen)
    return tracker.topology


def conf(topology):
    tree = topology.tree
    return topology_conf((host, tree.path_of(host)) for host in tree.adapters).splitlines()


def test_topology_conf_is_a_strict_tree_in_which_rails_and_parallel_spines_are_one():
    assert conf(known(FatTree(20, rails=2, radix=8).observation())) == [
        "SwitchName=leaf1 Nodes=n[0001-0004]",
        "SwitchName=leaf10 Nodes=n[0017-0020]",
        "SwitchName=leaf3 Nodes=n[0005-0008]",
        "SwitchName=leaf5 Nodes=n[0009-0012]",
        "SwitchName=leaf7 Nodes=n[0013-0016]",
        "SwitchName=spine1 Switches=leaf1,leaf3",
        "SwitchName=spine5 Switches=leaf5,leaf7",
        "SwitchName=core1 Switches=leaf10,spine1,spine5",
    ]


def test_a_fault_does_not_change_topology_conf():
    fabric = FatTree(12, radix=8)
    first = fabric.observation()
    fabric.power_off("spine1")
    fabric.power_off("leaf2")
    assert conf(known(first, fabric.observation())) == conf(known(first))


def test_a_spine_with_a_few_hosts_is_no_leaf():
    lines = conf(known(parsed(public_data("fabric/loginoff.txt").read_text()).observation(0)))
    assert lines[-2:] == [
        "SwitchName=ib7-hosts Nodes=tank[1-2]",
        "SwitchName=ib7 Switches=ib1,ib2,ib3,ib4,ib5,ib6,ib7-hosts",
    ]


def test_switches_with_one_name_get_names_of_their_own():
    text = (
        FatTree(8, radix=8).dump().replace("leaf1", "Infiniscale").replace("leaf2", "Infiniscale")
    )
    assert len({line.split()[0] for line in conf(known(parsed(text).observation(0)))}) == 3


def test_graphviz_reads_the_graph_whatever_the_names():
    fabric = FatTree(8, radix=8)
    fabric.rename("leaf2", 'odd" -- x [\\')
    first = fabric.observation()
    fabric.unplug("n0001 HCA-1")
    text = graphviz(known(first, fabric.observation()), 'i"b')
    require("dot", "graphviz")
    graph = json.loads(subprocess.check_output(["dot", "-Tjson0"], input=text.encode()))
    assert (len(graph["objects"]), len(graph["edges"])) == (14, 16)
    assert [edge["style"] for edge in graph["edges"] if "style" in edge] == ["dashed"]


def test_fountain_xml_has_each_port_with_its_counters():
    fabric = FatTree(4, rails=2, radix=8)
    first = fabric.observation()
    fabric.unplug("n0001 HCA-2")
    topology = known(first, fabric.observation())
    counters = {(fabric.guids["n0001 HCA-1"], 1): {"sent_bytes": 12, "symbol_errors": None}}
    root = ET.fromstring(
        fountain_xml(topology, {"<n1>": topology.tree.adapters["n0001"]}, counters)
    )
    up, down = root.findall("Node[@name='<n1>']/Network[@type='Infiniband']/Device/Ports/Port")
    assert {child.tag: child.text for child in up} == {
        "Number": "1",
        "State": "Active",
        "RemoteDevice": f"0x{fabric.guids['leaf1']}",
        "SendBytes": "12",
        "LastSeen": "2026-05-28T22:26:40+00:00",
        "Width": "4x",
        "Speed": "QDR",
        "Capacity": "32 Gb/s",
    }
    assert (down.findtext("State"), down.find("Width")) == ("Down", None)
