"""Have a running H2O cluster test its network, through `/3/NetworkTest`."""

import asyncio

import httpx
import orjson

from pipeline.nettest.events import SAMPLES
from pipeline.nettest.formats.h2o import h2o_samples
from pipeline.nettest.formats.results import reason_of
from pipeline.nettest.settings import H2oCluster
from streams.clock import now_ms
from streams.errors import BadInput, Unreachable
from streams.sources.runner import SourceContext

PATH = "/3/NetworkTest"
MAX_REPLY_BYTES = 16 * 2**20
TIMEOUT_S = 120


async def poll(h2o: H2oCluster, cluster: str, context: SourceContext) -> None:
    url = h2o.url.rstrip("/").removesuffix(PATH) + PATH
    password = h2o.password.get_secret_value() if h2o.password else ""
    async with httpx.AsyncClient(
        auth=(h2o.username, password) if h2o.username else None,
        verify=h2o.tls.context("nettest.h2o.tls"),
        timeout=httpx.Timeout(TIMEOUT_S, connect=10),
        trust_env=False,
    ) as client:
        await _fetch(client, url)  # H2O has no warm-up, and its first test is many times slower
        async for _ in context.rounds(h2o.every):
            reply = await _fetch(client, url)
            try:
                samples = h2o_samples(orjson.loads(reply))
            except ValueError as error:
                raise BadInput(f"{url} gave no NetworkTestV3: {reason_of(error)}") from None
            stamp = {"cluster": cluster, "at_ms": now_ms()}
            await context.deliver(SAMPLES.encode(one.model_copy(update=stamp) for one in samples))


async def _fetch(client: httpx.AsyncClient, url: str) -> bytearray:
    reply = bytearray()
    try:
        async with asyncio.timeout(TIMEOUT_S), client.stream("GET", url) as response:
            if not response.is_success:
                raise Unreachable(f"{url} answered {response.status_code} {response.reason_phrase}")
            async for chunk in response.aiter_bytes():
                reply += chunk
                if len(reply) > MAX_REPLY_BYTES:
                    raise BadInput(f"{url} sent more than {MAX_REPLY_BYTES // 2**20} MiB")
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise Unreachable(f"cannot reach {url}: {str(error) or 'it timed out'}") from None
    return reply
