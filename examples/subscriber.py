"""Print each ranking as it changes: python examples/subscriber.py localhost:9092"""

import asyncio
import json
import sys

from aiokafka import AIOKafkaConsumer


async def subscribe(servers: str, topic: str = "gridtide.ce.rankings") -> None:
    versions: dict[bytes, int] = {}
    consumer = AIOKafkaConsumer(topic, bootstrap_servers=servers, auto_offset_reset="earliest")
    async with consumer:
        async for record in consumer:
            ranking = json.loads(record.value)
            if ranking["version"] > versions.get(record.key, 0):  # else a repeat, or a late one
                versions[record.key] = ranking["version"]
                print(ranking["profile"], [match["ce"] for match in ranking["matches"]], flush=True)


asyncio.run(subscribe(*sys.argv[1:]))
