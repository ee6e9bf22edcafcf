"""Drive agents through a set of tests, and turn their replies into samples."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from typing import Any

from pipeline.nettest.endpoints import expand_endpoints
from pipeline.nettest.events import MAX_ERROR_CHARS, Sample
from pipeline.nettest.figures import BCAST_REDUCE, GREETING, OWN_TOOL, PINGPONG, STREAM
from pipeline.nettest.probes.schedule import rounds, slowness, worth_retesting
from pipeline.nettest.probes.wire import ProbeReply, ProbeRequest, ask
from pipeline.nettest.settings import NettestSettings
from streams.clock import now_ms
from streams.errors import BadArgument

HERE = "here"
"""As an origin: this process, which then must have nothing else to do."""
STREAM_BYTES = 2**20
MAX_CONNECTIONS = 256
REPLY_WITHIN_S = 1


class Sweep:
    def __init__(
        self,
        settings: NettestSettings,
        cluster: str,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        self._settings, self._cluster, self._on_progress = settings, cluster, on_progress
        self._connections = asyncio.Semaphore(MAX_CONNECTIONS)
        self._absent: dict[str, Sample] = {}

    async def run(self, agents: Sequence[str], origin: str | None = None) -> list[Sample]:
        """All pairs, or from one origin. An agent that does not answer is one failed sample."""
        everyone = list(dict.fromkeys([origin, *agents] if origin and origin != HERE else agents))
        await asyncio.gather(*map(self._greet, everyone))
        samples = await self._pairs(self._plan(self._present(everyone), origin))
        for at in worth_retesting(samples):
            samples[at] = await self._retest(samples[at])
        present = self._present(everyone)
        if len(present) > 1 and origin in (None, present[0]):
            root, *others = present
            samples += await self._series(root, [root], PINGPONG)
            samples += await self._series(root, others, BCAST_REDUCE)
        return [*samples, *self._absent.values()]

    def _present(self, agents: Sequence[str]) -> list[str]:
        return [agent for agent in agents if agent not in self._absent]

    def _plan(self, agents: list[str], origin: str | None) -> list[list[tuple[str, str]]]:
        if origin:
            return [[(origin, agent)] for agent in agents if agent != origin or len(agents) == 1]
        if len(agents) == 1:
            return [[(agents[0], agents[0])]]
        plan = []
        for pairs in rounds(agents, self._settings.max_pairs):
            plan += [pairs, [(target, source) for source, target in pairs]]
        return plan

    async def _pairs(self, plan: list[list[tuple[str, str]]]) -> list[Sample]:
        samples = []
        for done, pairs in enumerate(plan):
            self._on_progress(done, len(plan))
            for results in await asyncio.gather(*(self._pair(*pair) for pair in pairs)):
                samples += results
        return samples

    async def _pair(self, source: str, target: str) -> list[Sample]:
        tests = (PINGPONG, STREAM) if self._settings.stream else (PINGPONG,)
        return [sample for test in tests for sample in await self._series(source, [target], test)]

    async def _series(self, source: str, others: list[str], test: str) -> list[Sample]:
        """Each size in turn. What fails at one size is not tried at a larger one."""
        sizes = [STREAM_BYTES] if test == STREAM else sorted(set(self._settings.sizes))
        samples: list[Sample] = []
        for transport in dict.fromkeys(self._settings.transports):
            reply = ProbeReply()
            for size_bytes in sizes:
                if any(agent in self._absent for agent in (source, *others)):
                    return samples
                request = self._request(others, test, transport, size_bytes)
                reply = reply if reply.error else await self._measure(source, request)
                samples.append(self._sample(source, request, reply))
        return samples

    async def _retest(self, first: Sample) -> Sample:
        """Alone on the network, a pair that was only congested does better."""
        source, target = str(first.source), str(first.target)
        if source in self._absent or target in self._absent:
            return first
        source = HERE if source == socket.gethostname() else source
        request = self._request([target], first.test, first.transport, first.size_bytes)
        second = self._sample(source, request, await self._measure(source, request))
        return min(first, second, key=slowness)

    def _request(
        self, others: list[str], test: Any, transport: Any, size_bytes: Any
    ) -> ProbeRequest:
        return ProbeRequest(
            part="lead",
            test=test,
            transport=transport,
            size_bytes=size_bytes,
            duration_s=self._settings.duration,
            timeout_s=self._settings.timeout,
            others=others,
        )

    async def _measure(self, source: str, request: ProbeRequest) -> ProbeReply:
        key = self._settings.secret()
        if source == HERE:
            from pipeline.nettest.probes.measure import Prober

            await asyncio.sleep(0)  # where a signal can stop the sweep
            reply = Prober(key, self._settings.rdma, lambda endpoint: True).lead(request)
        else:
            async with self._connections:
                timeout_s = request.duration_s + request.timeout_s + REPLY_WITHIN_S
                reply = await ask(source, request, key, timeout_s)
        if reply.error:
            ends = [agent for agent in (source, *request.others) if agent != HERE]
            if not all(await asyncio.gather(*map(self._greet, ends))):
                # An agent stopped, which says nothing of the path.
                return ProbeReply(error=reply.error)
        return reply

    async def _greet(self, agent: str) -> bool:
        async with self._connections:
            key, timeout_s = self._settings.secret(), self._settings.timeout
            reply = await ask(agent, ProbeRequest(part="greet"), key, timeout_s)
        if reply.error:
            self._absent[agent] = self._stamped(reply, test=GREETING, target=agent)
        return not reply.error

    def _sample(self, source: str, request: ProbeRequest, reply: ProbeReply) -> Sample:
        collective = request.test == BCAST_REDUCE
        return self._stamped(
            reply,
            source=socket.gethostname() if source == HERE else source,
            target=None if collective else request.others[0],
            participants=len(request.others) + 1 if collective else None,
            transport=request.transport,
            test=request.test,
            size_bytes=request.size_bytes,
        )

    def _stamped(self, reply: ProbeReply, **subject: Any) -> Sample:
        result = reply.model_dump(exclude={"rdma"})
        if reply.error:
            result["error"] = reply.error.replace("\0", "")[:MAX_ERROR_CHARS]
        return Sample(**result, **subject, tool=OWN_TOOL, cluster=self._cluster, at_ms=now_ms())


def participants(
    settings: NettestSettings, named: Sequence[str], origin: str | None
) -> tuple[list[str], str | None]:
    """The agents and the origin as a user gives them. A lone agent is tested from here."""

    def endpoints(argument: str, lists: Sequence[str]) -> list[str]:
        try:
            return expand_endpoints(lists, settings.port)
        except ValueError as error:
            raise BadArgument(argument, str(error)) from None

    if not (agents := endpoints("agents", named) or settings.endpoints()):
        raise BadArgument("agents", "name some agents, or set nettest.peers")
    if origin and origin != HERE:
        origin, *more = endpoints("origin", [origin])
        if more:
            raise BadArgument("origin", "name one agent")
    return agents, origin or (HERE if len(agents) == 1 else None)
