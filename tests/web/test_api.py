import json
import re

import httpx
from prometheus_client.parser import text_string_to_metric_families

from testbed.services.postgres import Postgres
from testbed.services.servers import stop, wait_for
from testbed.sites import ROOT

ODD = 'a"b\\c <i>'


def jobs(*ids):
    job = {"cluster": "alpha", "ended_ms": 1_700_000_000_000, "cpus": 8, "wall_s": 3600}
    return "".join(json.dumps(job | {"job_id": str(id_), "account": ODD}) + "\n" for id_ in ids)


def test_rank_allocate_and_release_give_what_the_commands_give(each_site, serving):
    with serving(each_site) as web:
        assert web.get("/api/rank").json() == [{"ce": "alpha", "rank": 0}]
        jdl = {"jdl": "Rank = other.GlueCEInfoTotalCPUs;"}
        assert web.post("/api/rank", json=jdl).json() == [{"ce": "alpha", "rank": 32}]
        assert web.post("/api/rank", json={"jdl": "\nRank = ;"}).json()["line"] == 2

        placed = web.post("/api/allocations", json={"id": "a/1", "cpu": 8, "count": 2}).json()
        assert (placed["status"], len(placed["placements"])) == ("placed", 2)
        assert web.post("/api/allocations", json={"id": "huge", "cpu": 9}).status_code == 409
        assert web.get("/api/allocations").json() == each_site.json("allocations")
        assert web.delete("/api/allocations/a/1").json()["status"] == "released"
        assert web.delete("/api/allocations/never").status_code == 404


def test_every_route_answers_and_bad_parameters_are_the_clients_fault(each_site, serving):
    odd = ["\0", "é' OR 1 --", "9" * 30, "-1", "0001-01-01", "99999999d ago", ""]
    with serving(each_site) as web:
        paths = web.get("/openapi.json").json()["paths"]
        readers = {
            path: ops["get"] for path, ops in paths.items() if "get" in ops and "{" not in path
        }
        assert len(readers) > 15
        for path, operation in readers.items():
            assert web.get(path).status_code == 200, path
            for parameter in operation.get("parameters", []):
                for value in odd:
                    reply = web.get(path, params={parameter["name"]: value})
                    assert reply.status_code in (200, 400, 422), (path, parameter["name"], value)
        for body in (b"[" * 100_000, b'{"id": "\\ud800"}', b'{"id": "a", "cpu": NaN}', b"\xff"):
            headers = {"Content-Type": "application/json"}
            assert web.post("/api/allocations", content=body, headers=headers).is_client_error
        documented = (ROOT / "docs" / "web.md").read_text()
        assert [path for path in paths if path.partition("{")[0] not in documented] == []


def test_pages_link_to_each_other_and_hold_every_row_once(site, serving):
    site.ingest("-", stdin=jobs(*range(6)))
    site.run("usage")
    with serving(site) as web:
        pages, link = [], {"url": "/api/jobs?limit=3&cluster=alpha"}
        while link:
            reply = web.get(link["url"])
            pages.append([job["job_id"] for job in reply.json()])
            link = reply.links.get("next")
    assert pages == [["5", "4", "3"], ["2", "1", "0"]]


def hear(web, count, **options):
    """The last id, and the first few events."""
    heard = []
    with web.stream("GET", "/api/events/accounting.jobs", **options) as stream:
        for line in stream.iter_lines():
            if line.startswith("id: "):
                last = line[4:]
            elif line.startswith("data: "):
                heard.append(json.loads(line[6:])["job_id"])
            elif not line and len(heard) == count:
                return last, heard
    raise AssertionError("the stream ended")


def test_the_event_stream_resumes_without_a_gap_or_a_repeat(each_site, serving):
    with serving(each_site) as web:
        each_site.run("ingest", "-", stdin=jobs("old"))
        last, _ = hear(web, 0)
        each_site.run("ingest", "-", stdin=jobs(1, 2, 3))
        last, first = hear(web, 2, headers={"Last-Event-ID": last})
        each_site.run("ingest", "-", stdin=jobs(4))
        assert first + hear(web, 2, params={"after": last})[1] == ["1", "2", "3", "4"]
        assert hear(web, 1, params={"from_start": True})[1] == ["old"]
        assert web.get("/api/events/alerts?after=999").status_code == 410
        with web.stream("GET", "/api/events/alerts"):
            stop(web.process)
        assert web.process.returncode == 0


def test_on_loopback_other_hosts_and_origins_are_refused(site, serving):
    with serving(site) as web:
        own = str(web.base_url).rstrip("/")
        for headers, status in [
            ({"Origin": own}, 200),
            ({"Host": "localhost:9000"}, 200),
            ({"Host": "rebound.example"}, 403),
            ({"Host": "127.0.0.1.rebound.example"}, 403),
            ({"Origin": "http://other.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
        ]:
            assert web.get("/api/usage", headers=headers).status_code == status, headers
        assert web.post("/api/rank", content=b" " * (2**20 + 1)).status_code == 413


def test_it_does_not_listen_beyond_loopback_without_a_token(site):
    site.configure(web={"host": "0.0.0.0", "port": 0})
    assert "web.token" in site.run("run", "--only", "web", status=2).stderr


def test_a_token_guards_all_data(site, serving):
    with serving(site, web=site.settings["web"] | {"token": "sesame"}) as web:
        for path in ("/api/usage", "/metrics", "/api/board/state", "/api/events/alerts"):
            assert web.get(path, headers={"Authorization": "Bearer open"}).status_code == 401
        assert web.get("/api/usage", headers={"Authorization": "Bearer sesame"}).is_success
        assert web.get("/readyz").json() == {"ready": True}


def test_metrics_carry_alerts_and_all_that_the_rules_read(site, serving):
    (site.folder / "jobs.jsonl").write_text(jobs(1))
    budget = {"budgets": [{"account": ODD, "granted": 9}]}
    with serving(site, allocation=budget, accounting={"follow": [{"path": "jobs.jsonl"}]}) as web:

        def samples():
            families = text_string_to_metric_families(web.get("/metrics").text)
            found = {sample.name: sample for family in families for sample in family.samples}
            return "gridtide_alert_firing" in found and found

        found = wait_for(samples, "the budget's alert")
    assert ODD in found["gridtide_alert_firing"].labels["summary"]
    assert found["gridtide_budget_left"].value == 1
    assert set(re.findall(r"gridtide_\w+", (ROOT / "compose" / "rules.yml").read_text())) <= set(
        found
    )


def test_it_stays_alive_but_is_not_ready_while_the_database_is_away(site, serving):
    database = Postgres()
    try:
        with serving(site, store={"url": database.url()}, log_format="json") as web:
            database.stop()
            wait_for(lambda: web.get("/readyz").status_code == 503, "the outage to show")
            assert web.get("/healthz").is_success
            assert web.get("/api/usage").status_code == httpx.codes.SERVICE_UNAVAILABLE
            assert "gridtide_ready 0" in web.get("/metrics").text
            database.start()
            wait_for(lambda: web.get("/readyz").is_success, "recovery")
    finally:
        database.remove()
    lines = map(json.loads, (site.folder / "stderr.log").read_text().splitlines())
    assert any(line["level"] == "warning" and "PostgreSQL" in line["message"] for line in lines)
