"""The collector under `gridtide run`, on ibsim."""

import os
import re
import signal
from pathlib import Path

import pytest

from pipeline.fabric.counters.events import COUNTERS
from pipeline.fabric.events import CHANGES
from streams.clock import now_ms
from streams.sources.runner import SOURCES
from testbed.services.servers import wait_for
from tests.discovery.following import BRISK, HINTS_ONLY, collecting, events

N03 = "n03 HCA-1[1] – leaf2[1]"


def lid_of(sim, name):
    return re.search(rf'"{name}" \w+ port 0 lid (\d+)', sim.run("ibnetdiscover"))[1]


def test_a_quiet_fabric_and_a_restart_give_no_events(site, sim):
    sim.manage()
    with collecting(site, BRISK) as follower:
        follower.expect()
    published, stopped_ms = events(site, CHANGES), now_ms()
    with collecting(site, BRISK) as follower:
        wait_for(lambda: events(site, SOURCES)[-1].at_ms > stopped_ms, "the restart")
        follower.expect()
    assert events(site, CHANGES) == published
    assert events(site, COUNTERS) == []


@pytest.mark.parametrize("managed", [True, False])
def test_the_hints_alone_find_a_cable_pulled_and_put_back(site, sim, cabling, managed):
    if managed:
        sim.manage()
    with collecting(site, HINTS_ONLY) as follower:
        sim.console(f"Unlink {cabling.id('leaf2')}[1]")
        (down,) = follower.expect(f"link_down {N03}")
        assert down.hosts == ["n03"]
        sim.console(f"ReLink {cabling.id('leaf2')}[1]")
        follower.expect(f"link_up {N03}")


def test_losing_the_uplink_that_the_routes_use_is_that_one_event(site, sim, cabling):
    sim.manage()
    with collecting(site, BRISK | {"counters": False}) as follower:
        sim.console(f"Unlink {cabling.id('leaf1')}[3]")
        (down,) = follower.expect("link_down leaf1[3] – spine1[1]")
        assert down.hosts == ["n01", "n02"]
        sim.console(f"Unlink {cabling.id('leaf2')}[1]")
        follower.expect(f"link_down {N03}")


def test_the_collectors_own_cable_takes_nothing_else_with_it(site, sim, cabling):
    with collecting(site, BRISK) as follower:
        sim.console(f"Unlink {cabling.id('leaf1')}[1]")
        follower.expect("link_down n01 HCA-1[1] – leaf1[1]")
        sim.console(f"Unlink {cabling.id('leaf2')}[1]", f"ReLink {cabling.id('leaf1')}[1]")
        follower.expect("link_up n01 HCA-1[1] – leaf1[1]", f"link_down {N03}")


def test_cables_pulled_and_put_back_crossed_have_moved(site, sim, cabling):
    leaf2, n03, n04 = map(cabling.id, ("leaf2", "n03 HCA-1", "n04 HCA-1"))
    with collecting(site, BRISK) as follower:
        sim.console(f"Unlink {leaf2}[1]", f"Unlink {leaf2}[2]")
        follower.expect(f"link_down {N03}", "link_down n04 HCA-1[1] – leaf2[2]")
        sim.console(f"Link {leaf2}[1] {n04}[1]", f"Link {leaf2}[2] {n03}[1]")
        follower.expect(
            f"link_moved n03 HCA-1[1] – leaf2[2], was {N03}",
            "link_moved n04 HCA-1[1] – leaf2[1], was n04 HCA-1[1] – leaf2[2]",
        )


def test_a_narrowed_link_is_degraded_until_it_is_restored(site, sim):
    sim.manage()
    lid = lid_of(sim, "leaf2")
    with collecting(site, BRISK) as follower:
        sim.run("ibportstate", lid, 1, "width", 1)
        follower.expect(f"link_degraded {N03} at 1xEDR, usually 4xEDR")
        sim.run("ibportstate", lid, 1, "width", 2)
        follower.expect(f"link_restored {N03}")


@pytest.mark.parametrize(("switch", "hosts"), [("leaf2", ["n03", "n04"]), ("spine1", None)])
def test_a_silent_switch_is_one_region_and_nothing_is_removed(site, sim, cabling, switch, hosts):
    with collecting(site, BRISK) as follower:
        sim.console(f"Error {cabling.id(switch)} 100")
        (region,) = follower.expect(f"region_unreachable {switch} (silent)")
        assert hosts in (None, region.hosts)
        sim.console(f"Error {cabling.id(switch)} 0")
        follower.expect(f"region_reachable {switch}")


def test_a_fall_between_sweeps_is_a_flap(site, sim, cabling):
    """ibsim does not raise LinkDownedCounter itself."""
    sim.manage()
    with collecting(site, BRISK) as follower:
        follower.expect()
        for node in ("leaf2", "n03 HCA-1"):
            sim.console(f"PerformanceSet {cabling.id(node)}[1] PortCounters.LinkDownedCounter=3")
        follower.expect(f"link_flapping {N03}")


def test_errors_degrade_the_host_and_clear_by_themselves(each_site, simulate, cabling, tmp_path):
    site = each_site
    sim = simulate(site, cabling.write(tmp_path / "fabric.txt"))
    sim.manage()
    site.configure(health={"port_errors": {"clear_after": 4}})

    def statuses():
        return [one["status"] for one in site.events("host.health") if one["host"] == "n03"]

    with collecting(site, BRISK, "sources,health") as follower:
        wait_for(statuses, "the host's first status")
        follower.expect()
        sim.console(f"PerformanceSet {cabling.id('leaf2')}[1] PortCounters.SymbolErrorCounter=5000")
        wait_for(lambda: statuses() == ["healthy", "degraded", "healthy"], "the fault to pass")
        follower.expect()
    assert [alert["status"] for alert in site.events("alerts")] == ["firing", "resolved"]
    assert [event.counted.get("symbol_errors") for event in events(site, COUNTERS)] == [5000, None]
    assert re.search(r"leaf2 +1 .* symbol_errors 5,000", site.run("fabric", "counters").stdout)
    assert site.json("fabric", "counters", "n05") == []
    hours = site.json("fabric", "counters", "LEAF2", "--hourly")
    assert sum(hour["error_count"] for hour in hours) == 5000


def test_a_collector_that_dies_is_replaced(site, sim, cabling):
    site.configure(fabric={"discovery": HINTS_ONLY})
    with site.running("--only", "sources") as run:
        wait_for(lambda: events(site, CHANGES), "the first discovery")
        (child,) = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        os.kill(int(child), signal.SIGTERM)
        sim.console(f"Unlink {cabling.id('leaf2')}[1]")
        wait_for(lambda: events(site, CHANGES)[-1].kind == "link_down", "the next collector")
