"""The whole pipeline, through the commands, on the embedded log and on Kafka with PostgreSQL."""

import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.allocation.events import REQUESTS
from pipeline.ranking.events import CE_STATE
from testbed.services.servers import free_port
from testbed.sites import ROOT, public_data

EXAMPLE = ROOT / "examples" / "loadleveler.xml"


def answers(site):
    questions = (["usage"], ["fabric", "show"], ["nettest", "report"], ["rank", "--vo", "cms"])
    return [site.json(*question) for question in questions]


def test_real_files_give_their_known_answers_and_loading_them_again_changes_nothing(each_site):
    files = [
        public_data("accounting/swf/CTC-SP2-1996-3.1-cln.swf.gz"),
        public_data("fabric/selene-compute.txt"),
        public_data("nettest/h2o/networktest_3node_origin0_call40.json"),
        public_data("ranking/ldif/glue13-nebraska.ldif"),
    ]
    each_site.ingest(*files)
    [usage], fabric, report, ranking = first = answers(each_site)
    assert (usage["jobs"], usage["core_s"]) == (77_222, 8_334_848_002)
    assert (fabric["switches"], fabric["adapters"], fabric["links"]) == (666, 4341, 12_852)
    [pair] = [r for r in report if (r["target"], r["size_bytes"]) == ("127.0.0.1:55323", 1)]
    assert pair["rtt_us"] == pytest.approx(1258.95, abs=0.01)
    assert [match["rank"] for match in ranking] == [0, -60, -60]
    assert ranking[0]["ce"].endswith("group_cms_user")

    outputs = ("accounting.usage", "host.health", "ce.rankings", "fabric.changes")
    published = [len(each_site.events(topic)) for topic in outputs]
    each_site.ingest(*files)
    assert answers(each_site) == first
    assert [len(each_site.events(topic)) for topic in outputs] == published
    assert {row["result"] for row in each_site.json("replay", "--verify")} == {"same"}


def test_many_commands_can_start_at_once_on_a_new_folder(site):
    site.configure(clusters={"alpha": {"hosts": [{"names": "n[1-3]", "cpu": 4, "ram": "8GiB"}]}})
    job = {"cluster": "alpha", "ended_ms": 1_700_000_000_000}

    def use(number):
        site.run("ingest", "-", stdin=json.dumps(job | {"job_id": str(number)}))
        assert str(number) in [row["job_id"] for row in site.json("jobs")]
        return site.json("allocate", f"job{number}", "--cpu", 4, "--ram", "1GiB")["status"]

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(use, range(6))) == ["placed"] * 3 + ["waiting"] * 3
    assert site.json("usage")[0]["jobs"] == 6
    site.run("replay", "--verify")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"Dear diary", "the known formats are .*loadleveler.*swf"),
        (b"\0\0\0\x01history\0" * 9, "LoadLeveler's binary history file needs converting"),
        (gzip.compress(EXAMPLE.read_bytes())[:-200], "cut short"),
    ],
    ids=["empty", "unknown", "binary", "cut"],
)
def test_a_bad_file_is_explained_and_the_next_one_is_still_loaded(site, content, message):
    (site.folder / "bad").write_bytes(content)
    done = site.run("ingest", "bad", "absent", EXAMPLE, status=1)
    pytest.LineMatcher(done.stderr.splitlines()).re_match_lines(
        [f"bad.*{message}", "absent: No such file"]
    )
    assert site.json("usage")[0]["jobs"] > 0


@pytest.mark.parametrize(
    ("key", "field", "value"),
    [
        ("kafka", "bootstrap_servers", "127.0.0.1:{}"),
        ("store", "url", "postgresql://gridtide:sesame@127.0.0.1:{}/gridtide"),
    ],
)
def test_an_unreachable_server_is_one_line_without_secrets(site, key, field, value):
    site.run("usage")
    site.configure(**{key: {field: value.format(port := free_port())}})
    [line] = site.run("usage", status=3).stderr.splitlines()
    assert str(port) in line
    assert "sesame" not in line


def test_help_loads_no_heavy_library():
    script = "import sys, pipeline.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "sqlalchemy", "polars", "numpy", "rich", "aiokafka"} & set(loaded)


async def test_a_request_after_a_backlog_meets_the_drain_that_came_before_it(each_site):
    def listing(closed):
        hosts = [{"name": "n1", "closed": closed}, {"name": "n2"}]
        return {"kind": "hosts", "cluster": "alpha", "hosts": hosts}

    site = each_site
    site.configure(clusters={"alpha": {"hosts": [{"names": "n[1-2]", "cpu": 4, "ram": "8GiB"}]}})
    site.run("run", "--once")
    updates = [{"kind": "ce", "ce": f"far/{n % 50}", "cluster": "far"} for n in range(6000)]
    request = {"id": "late", "cpu": 1, "ram_bytes": 2**30}
    async with site.open() as app:
        for topic, events in (
            (CE_STATE, [listing(None), *updates, listing("drained")]),
            (REQUESTS, [request]),
        ):
            await app.log.publish(topic.encode(map(topic.adapter.validate_python, events)))
    site.run("run", "--once")
    [placed] = site.json("allocations")
    assert [host["host"] for host in placed["placements"]] == ["n2"]
