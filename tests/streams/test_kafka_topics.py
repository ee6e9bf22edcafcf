"""Topics that something else created, with the broker's defaults, before gridtide could."""

import asyncio
import json
from contextlib import aclosing

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pipeline.app.wiring import TOPICS
from streams.clock import DAY_MS
from streams.errors import BadConfig
from streams.log.kafka import KafkaLog
from streams.settings import KafkaSettings


class Cluster:
    def __init__(self, admin, settings):
        self.admin, self.settings, self.prefix = admin, settings, settings["topic_prefix"]

    async def create(self, name, partitions=1, configs=None):
        new = NewTopic(self.prefix + name, partitions, 1, topic_configs=configs)
        await self.admin.create_topics([new])
        while name not in await self.partitions():
            await asyncio.sleep(0.02)

    async def partitions(self):
        return {
            one["topic"].removeprefix(self.prefix): len(one["partitions"])
            for one in await self.admin.describe_topics()
            if one["topic"].startswith(self.prefix) and one["partitions"]
        }

    async def configs(self, name):
        resource = ConfigResource(ConfigResourceType.TOPIC, self.prefix + name)
        [reply] = await self.admin.describe_configs([resource])
        return {key: value for key, value, *_ in reply.resources[0][-1]}

    async def prepare(self, *names, **settings):
        async with aclosing(KafkaLog(KafkaSettings(**self.settings, **settings))) as log:
            return await log.prepare([topic for topic in TOPICS if topic.name in names])


@pytest.fixture
def cluster(admin, kafka_settings):
    return Cluster(admin, kafka_settings)


async def test_a_site_is_new_only_if_none_of_its_topics_existed(cluster):
    assert await cluster.prepare("ce.state") is True
    assert await cluster.prepare("ce.state") is False
    assert await cluster.prepare("ce.state", "alerts") is False


async def test_whatever_would_lose_events_is_mended_and_the_rest_is_kept(cluster):
    year, month = str(365 * DAY_MS), str(30 * DAY_MS)
    lossy = {"retention.bytes": "1000000", "cleanup.policy": "compact", "segment.ms": "9000000"}
    await cluster.create("ce.state", configs=lossy)
    await cluster.create("fabric.counters", configs={"retention.ms": year})
    for name in ("nettest.samples", "sources"):
        await cluster.create(name)
    await cluster.prepare(*await cluster.partitions())
    for name, wanted in {
        "ce.state": {
            "retention.ms": "-1",
            "retention.bytes": "-1",
            "cleanup.policy": "delete",
            "segment.ms": "9000000",
        },
        "fabric.counters": {"retention.ms": year},
        "nettest.samples": {"retention.ms": month},
        "sources": {"cleanup.policy": "compact"},
    }.items():
        async with asyncio.timeout(5):  # the broker learns of it from the controller
            while (found := await cluster.configs(name))["max.message.bytes"] != str(8 * 2**20):
                await asyncio.sleep(0.02)
        assert {key: found[key] for key in wanted} == wanted


@pytest.mark.parametrize(("partitions", "other", "journal"), [(4, 1, None), (1, 4, 8)])
async def test_jobs_on_a_topic_of_one_partition_are_counted_once(
    kafka_site, cluster, partitions, other, journal
):
    await cluster.create("accounting.jobs")
    if journal:  # as a start that was refused used to leave it
        await cluster.create("journal", journal)
    async with AIOKafkaProducer(bootstrap_servers=cluster.settings["bootstrap_servers"]) as sender:
        for n in [*range(20), *range(5)]:
            job = {"cluster": f"c{n % 7}", "job_id": str(n), "ended_ms": 1_700_000_000_000}
            await sender.send(f"{cluster.prefix}accounting.jobs", json.dumps(job).encode())
    kafka_site.configure(kafka=cluster.settings | {"partitions": partitions})
    await asyncio.to_thread(kafka_site.run, "run", "--once", "--only", "usage")
    assert (await asyncio.to_thread(kafka_site.json, "usage"))[0]["jobs"] == 20
    with pytest.raises(BadConfig, match=f"this site has {partitions} partitions, not {other}"):
        await cluster.prepare("accounting.jobs", "journal", partitions=other)
    assert (await cluster.partitions())["accounting.jobs"] == partitions


async def test_too_many_partitions_are_refused_with_a_way_out_that_works(cluster):
    names = ["accounting.jobs", "ce.state", "journal"]
    for name in names:
        await cluster.create(name, 6)
    with pytest.raises(BadConfig) as refusal:
        await cluster.prepare(*names, "alerts")
    assert "set kafka.partitions to 6" in str(refusal.value)
    assert f"--delete --topic {cluster.prefix}ce.state" in str(refusal.value)
    assert await cluster.partitions() == dict.fromkeys(names, 6)
    await cluster.admin.delete_topics([f"{cluster.prefix}ce.state"])
    while "ce.state" in await cluster.partitions():
        await asyncio.sleep(0.02)
    await cluster.prepare(*names, partitions=6)
    assert await cluster.partitions() == {"accounting.jobs": 6, "ce.state": 1, "journal": 10}
