import re
import shlex
import subprocess

import pytest
import yaml

from testbed.services.servers import require
from testbed.sites import ROOT

COMPOSE = ROOT / "compose"


@pytest.mark.parametrize(
    ("kind", "name", "severity"),
    [("link_down", "GridtideAlert", "page"), ("link_narrow", "GridtideNarrowLink", "ticket")],
)
def test_prometheus_turns_our_alert_into_one_of_its_own(tmp_path, kind, name, severity):
    series = f'gridtide_alert_firing{{id="link/1", kind="{kind}", summary="n1 lost its cable"}}'
    labels = {"id": "link/1", "kind": kind, "severity": severity}
    fired = {"exp_labels": labels, "exp_annotations": {"summary": "n1 lost its cable"}}
    case = {
        "interval": "1m",
        "input_series": [{"series": series, "values": "1 1 stale"}],
        "alert_rule_test": [
            {"eval_time": "1m", "alertname": name, "exp_alerts": [fired]},
            {"eval_time": "3m", "alertname": name, "exp_alerts": []},
        ],
    }
    file = tmp_path / "test.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(COMPOSE / "rules.yml")], "tests": [case]}))
    subprocess.run([require("promtool", "prometheus"), "test", "rules", file], check=True)


def test_prometheus_and_alertmanager_accept_their_files():
    check = [
        require("promtool", "prometheus"),
        "check",
        "config",
        "--syntax-only",
        "prometheus.yml",
    ]
    subprocess.run(check, cwd=COMPOSE, check=True)
    check = [require("amtool", "prometheus-alertmanager"), "check-config", "alertmanager.yml"]
    subprocess.run(check, cwd=COMPOSE, check=True)


@pytest.mark.parametrize(
    "unit", sorted((COMPOSE / "systemd").glob("*.service")), ids=lambda p: p.stem
)
def test_a_units_command_exists(site, unit):
    _, *arguments = shlex.split(re.search(r"ExecStart=(.*)", unit.read_text())[1])
    assert "Usage" in site.run(*arguments, "--help").stdout
