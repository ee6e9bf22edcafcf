"""The subscriber's guide is run as it is written, and real events conform to their schemas."""

import json
import re
import subprocess
import sys

import yaml
from jsonschema import Draft202012Validator

from pipeline.app.asyncapi import asyncapi, json_schema
from pipeline.app.wiring import TOPICS
from streams.settings import KafkaSettings
from testbed.services.servers import require, stop
from testbed.sites import ROOT

GUIDE = (ROOT / "docs" / "subscribe.md").read_text()
ALPHA = {"alpha": {"hosts": [{"names": "n[1-4]", "cpu": 4, "ram": "8GiB"}]}}


def test_the_guides_kcat_lines_and_its_subscriber_work(kafka_site, kafka_settings):
    require("kcat", "kcat")
    servers, prefix = kafka_settings["bootstrap_servers"], kafka_settings["topic_prefix"]
    read, write = (
        block.replace("localhost:9092", servers).replace("gridtide.", prefix)
        for block in re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
    )
    kafka_site.configure(clusters=ALPHA)
    kafka_site.settle()
    ranking = json.loads(subprocess.check_output(read, shell=True))
    assert ranking["matches"] == [{"ce": "alpha", "rank": 0}]

    subprocess.run(write, shell=True, check=True)
    assert "lag" in kafka_site.run("usage").stderr
    kafka_site.settle()
    assert kafka_site.json("usage")[0]["core_s"] == 240

    command = [sys.executable, ROOT / "examples" / "subscriber.py", servers, f"{prefix}ce.rankings"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        line = subscriber.stdout.readline()
        stop(subscriber)
    assert line == "default ['alpha']\n"


def test_the_guide_lists_every_topic():
    assert [topic.name for topic in TOPICS if f"`{topic.name}`" not in GUIDE] == []


def test_real_events_conform_to_the_asyncapi_document_and_the_schemas(site):
    site.run("demo", "--no-serve")
    demo = site.folder / "gridtide-demo"
    site.configure(
        **yaml.safe_load((demo / "config.yaml").read_text()) | {"data_dir": f"{demo}/data"}
    )
    site.configure(accounting={"follow": [{"path": str(ROOT / "examples" / "jobs.jsonl")}]})
    site.run("run", "--once")
    site.run("ingest", ROOT / "examples" / "ces.ldif", "-", stdin="nonsense", status=1)
    site.run("log", "export", "all.jsonl")
    events = {}
    for line in (site.folder / "all.jsonl").read_text().splitlines()[1:-1]:
        record = json.loads(line)
        events.setdefault((record["topic"], record["event"].get("kind")), []).append(
            record["event"]
        )
    # Counters need a live fabric.
    assert {name for name, _ in events} == {topic.name for topic in TOPICS} - {"fabric.counters"}

    document = json.loads(site.run("schema").stdout)
    assert document == asyncapi(KafkaSettings())
    for topic in TOPICS:
        payload = document["channels"][topic.name]["messages"]["event"]["payload"]
        for schema in (payload | {"components": document["components"]}, json_schema(topic)):
            Draft202012Validator.check_schema(schema)
            validator = Draft202012Validator(schema)
            assert not validator.is_valid({field: [] for field in topic.key})
            for (name, _), some in events.items():
                for event in some[:20] + some[-20:] if name == topic.name else ():
                    validator.validate(event)
