"""What happens at the simulated site, scene by scene, and how it lives on afterwards."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from pipeline.allocation.events import Request
from pipeline.allocation.results import Decision
from pipeline.app.api.accounting import UsageQuery
from pipeline.app.api.fabric import AlertsQuery
from pipeline.app.api.ranking import RankQuery
from pipeline.app.app import App
from pipeline.app.ingest import ingest
from pipeline.app.requests import submit
from pipeline.app.results import Loaded
from pipeline.demo import files
from pipeline.demo.site import BUDGETS, CEDAR, MACHINES, Machine
from pipeline.ingest.uploads import Upload
from pipeline.site.hostlists import fold_hosts
from pipeline.site.results import Row
from streams.clock import now_ms
from streams.errors import BadInput

HISTORY_S = 30 * 86_400
JOBS_PER_HOST = 230
SLOW_HOST = "cedar29"
TICK_S = 4


@dataclass(frozen=True)
class Scene:
    title: str
    command: str
    """What a user would type to see the same."""
    rows: list[Row]


class Simulation:
    def __init__(self, app: App, folder: Path) -> None:
        self._app = app
        self._folder = folder / "input"
        self._random = Random(7)

    async def story(self) -> AsyncIterator[Scene]:
        loaded = await self._load_the_site()
        yield Scene("Three simulated clusters send their files", "ingest FILE...", loaded)
        used = [
            _only(row, "account", "jobs")
            | {
                "core_hours": round((row.core_s or 0) / 3600),
                "gpu_hours": round((row.gpu_s or 0) / 3600),
            }
            for row in await UsageQuery(by=("account",)).run(self._app)
        ]
        yield Scene("What each project has used", "usage --by account", used)
        yield await self._ranking("Where a job would start soonest, from the waits seen so far")
        placing, answer = await self._placement("A job asks for room", "first")
        yield placing
        machine = next(machine for machine in MACHINES if machine.name == answer.cluster)
        host = answer.placements[0].host
        released = await submit(self._app, Request(id="first", action="release"))
        yield Scene("It ends", "release first", [_only(released, "id", "status")])

        await self._dump(machine, unplugged=[host])
        alerts = await AlertsQuery(status="firing").run(self._app)
        firing = [_only(alert, "kind", "summary") for alert in alerts]
        yield Scene(f"The cable of {host} fails, and the next dump shows it", "alerts", firing)
        yield await self._ranking(f"The rank of {machine.name} falls")
        yield (await self._placement("The same request again", "second"))[0]

    async def live(self) -> None:
        """Jobs end, requests come and go, and now and then a cable fails or is mended."""
        app, random = self._app, self._random
        for tick in count(1):
            await asyncio.sleep(TICK_S)
            machine = random.choice(MACHINES)
            await self._jobs(machine, [now_ms() // 1000], "latest")
            if tick % 2 == 0:
                shape = {"count": random.randint(1, 6), "cpu": random.choice((8, 24, 48))}
                account = random.choice(list(BUDGETS))
                await submit(app, _request(f"job{tick}", **shape, account=account, lease_s=180))
            if tick % 12 == 0:
                await self._dump(machine, random.sample(machine.hosts, random.randint(0, 1)))

    async def _load_the_site(self) -> list[Row]:
        now_s, random, rows = now_ms() // 1000, self._random, []
        for machine in MACHINES:
            ends_s = random.sample(range(now_s - HISTORY_S, now_s), JOBS_PER_HOST * machine.size)
            rows.append(await self._jobs(machine, sorted(ends_s), "history"))
            rows.append(await self._dump(machine, at_s=now_s - 3600))
            replies = (files.h2o_reply(machine, h, random, [SLOW_HOST]) for h in machine.hosts)
            rows.append(await self._send(machine, "nettest.json", "\n".join(replies)))
        return [_only(row, "file", "format", "records") for row in rows]

    async def _jobs(self, machine: Machine, ends_s: Iterable[int], name: str) -> Loaded:
        finished = files.runs(machine, self._random, ends_s)
        if machine is CEDAR:
            return await self._send(machine, f"{name}.xml", files.loadleveler(machine, finished))
        return await self._send(machine, f"{name}.sacct", files.sacct(machine, finished))

    async def _dump(
        self, machine: Machine, unplugged: Collection[str] = (), at_s: int = 0
    ) -> Loaded:
        dump = files.ibnetdiscover(machine, at_s or now_ms() // 1000, unplugged)
        return await self._send(machine, "fabric.txt", dump)

    async def _send(self, machine: Machine, name: str, text: str) -> Loaded:
        path = self._folder / f"{machine.name}-{name}"
        path.write_text(text)
        notes: list[str] = []
        with path.open("rb") as file:
            upload = Upload(path.name, file, self._app.config, self._app.log, machine.name)
            noting = replace(self._app, note=notes.append)
            [summary] = await ingest(noting, upload, None, dry_run=False)
        if summary.rejected:
            raise BadInput(notes[0])
        return summary

    async def _ranking(self, title: str) -> Scene:
        ces = await RankQuery(explain=True).run(self._app)
        return Scene(title, "rank --explain", [_only(ce, "ce", "rank", "estimate") for ce in ces])

    async def _placement(self, title: str, id_: str) -> tuple[Scene, Decision]:
        answer = await submit(self._app, _request(id_, count=4, cpu=48, account="astro"))
        hosts = fold_hosts(placement.host for placement in answer.placements)
        command = f"allocate {id_} --count 4 --cpu 48 --ram 32GiB --time 2h --account astro"
        row = _only(answer, "id", "status", "ce") | {"hosts": hosts}
        return Scene(title, command, [row]), answer


def _request(id_: str, **fields: Any) -> Request:
    return Request(id=id_, ram_bytes=32 * 2**30, wall_s=7200, **fields)


def _only(result: object, *fields: str) -> Row:
    return {field: getattr(result, field) for field in fields}
