"""Against a real broker. The messages are synthetic, in the plugin's layout."""

import json
import uuid

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete

from testbed.services.servers import wait_for
from tests.accounting.formats.samples import jobcomp, numbers


class SlurmTopic:
    def __init__(self, name, admin, producer):
        self.name, self.admin, self.producer = name, admin, producer

    async def send(self, *messages, partition=0):
        for message in messages:
            await self.producer.send_and_wait(self.name, message.encode(), partition=partition)


@pytest.fixture
async def topic(kafka):
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka.address)
    await admin.start()
    name = f"slurm-{uuid.uuid4().hex[:8]}"
    await admin.create_topics([NewTopic(name, 2, 1)])
    async with AIOKafkaProducer(
        bootstrap_servers=kafka.address, enable_idempotence=True
    ) as producer:
        yield SlurmTopic(name, admin, producer)
    await admin.close()


async def test_each_message_is_read_once_and_no_script_is_kept(each_site, kafka, topic):
    site = each_site
    broker = {} if site.on_kafka else {"kafka": {"bootstrap_servers": kafka.address}}
    site.configure(accounting={"jobcomp": [{"topic": topic.name, **broker}]})
    await topic.send("[junk", jobcomp(1), jobcomp(9)[:-4], jobcomp(9, **{"@end": None}))
    await topic.send(json.dumps(json.loads(jobcomp(2)), indent=2), partition=1)
    site.run("run", "--once", "--only", "sources")
    with site.running("--only", "sources"):
        await topic.send(jobcomp(3))
        wait_for(lambda: 3 in numbers(site.events("accounting.jobs")), "the third job")
    jobs, letters = site.events("accounting.jobs"), site.events("dead-letters")
    assert sorted(numbers(jobs)) == [1, 2, 3]
    assert [letter["origin"] for letter in letters] == [f"{topic.name}/0@0", f"{topic.name}/0@2"]
    assert "hunter2" not in repr((jobs, letters))


async def test_messages_that_expired_unread_are_reported(site, kafka, topic):
    source = {"topic": topic.name, "kafka": {"bootstrap_servers": kafka.address}}
    site.configure(accounting={"jobcomp": [source]})
    await topic.send(jobcomp(1))
    site.run("run", "--once", "--only", "sources")
    await topic.send(jobcomp(2), jobcomp(3))
    await topic.admin.delete_records({TopicPartition(topic.name, 0): RecordsToDelete(2)})
    site.run("run", "--once", "--only", "sources")
    assert numbers(site.events("accounting.jobs")) == [1, 3]
    [letter] = site.events("dead-letters")
    assert "offset 1 is gone" in letter["reason"]


def test_a_topic_that_does_not_exist_is_a_failure(site, kafka):
    site.configure(
        accounting={"jobcomp": [{"topic": "none", "kafka": {"bootstrap_servers": kafka.address}}]}
    )
    assert "has no topic none" in site.run("run", "--once", "--only", "sources", status=3).stderr
