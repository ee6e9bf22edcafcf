import json
from pathlib import Path

from pipeline.fabric.live.local_ports import RECHECK_S
from testbed.services.rdma_guest import run_in_guest


def test_a_port_event_reaches_the_log_at_once_and_a_restart_adds_nothing(tmp_path):
    found = json.loads(run_in_guest(Path(__file__).with_name("in_guest.py"), tmp_path))
    assert [event["kind"] for event in found["events"]] == ["port_up", "port_down", "port_up"]
    places = {(e["host"], e["device"], e["port"], e["guid"]) for e in found["events"]}
    assert places == {("n07", "rxe0", 1, found["guid"].strip().replace(":", ""))}
    assert max(found["delays_s"]) < RECHECK_S / 3


def test_without_pyverbs_it_says_what_to_install_and_the_rest_runs(site, sim):
    (hidden := site.folder / "hidden").mkdir()
    (hidden / "pyverbs.py").write_text("raise ImportError")
    site.in_process = False
    site.env["PYTHONPATH"] = str(hidden)
    site.env["GRIDTIDE_FABRIC__LOCAL_PORTS"] = "true"
    site.configure(fabric={"discovery": True})
    assert "install the system's python3-pyverbs" in site.run("run", "--once", status=3).stderr
    assert [event["kind"] for event in site.events("fabric.changes")] == ["checkpoint"]
