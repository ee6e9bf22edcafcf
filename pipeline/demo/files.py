"""What the simulated site's own tools would write."""

import json
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from random import Random

from pipeline.demo.site import BUDGETS, HOSTS_PER_LEAF, MACHINES, Machine
from pipeline.site.hostlists import fold_hosts

SPINES = 2
SIZES = (1, 1024, 2**20)


@dataclass(frozen=True)
class Run:
    number: int
    user: str
    account: str
    hosts: list[str]
    submitted_s: int
    started_s: int
    ended_s: int
    limit_s: int
    failed: bool


def runs(machine: Machine, random: Random, ends_s: Iterable[int]) -> Iterator[Run]:
    for ended_s in ends_s:
        nodes = random.choice((1, 1, 1, 2, 2, 4))
        first = random.randrange(machine.size - nodes + 1)
        wall_s = round(min(random.lognormvariate(7.8, 1.0), 86_000))
        wait_s = round(machine.usual_wait_s * random.lognormvariate(0, 0.3))
        user = random.randrange(12)
        yield Run(
            number=ended_s % 10**7,
            user=f"user{user + 1:02}",
            account=list(BUDGETS)[user % len(BUDGETS)],
            hosts=machine.hosts[first : first + nodes],
            submitted_s=ended_s - wall_s - wait_s,
            started_s=ended_s - wall_s,
            ended_s=ended_s,
            limit_s=3600 * math.ceil(wall_s * 1.2 / 3600),
            failed=random.random() < 0.06,
        )


def sacct(machine: Machine, finished: Iterable[Run]) -> str:
    lines = ["JobID|User|Account|Partition|Submit|Start|End|TimelimitRaw|State|AllocTRES|NodeList"]
    for run in finished:
        nodes = len(run.hosts)
        gpus = f",gres/gpu={machine.gpus * nodes}" if machine.gpus else ""
        fields = (
            *(run.number, run.user, run.account, "batch"),
            *(run.submitted_s, run.started_s, run.ended_s, run.limit_s // 60),
            "FAILED" if run.failed else "COMPLETED",
            f"cpu={machine.cores * nodes},node={nodes}{gpus}",
            run.hosts[0] if nodes == 1 else fold_hosts(run.hosts),
        )
        lines.append("|".join(map(str, fields)))
    return "\n".join(lines) + "\n"


def loadleveler(machine: Machine, finished: Iterable[Run]) -> str:
    steps = []
    for run in finished:
        nodes = len(run.hosts)
        fields = {
            "StepID": f"login.{run.number}.0",
            "JobSubmittingUser": run.user,
            "StepAccountNumber": run.account,
            "StepJobClass": "batch",
            "JobSubmitTime": run.submitted_s,
            "StepStartTime": run.started_s,
            "StepCompletionDate": run.ended_s,
            "StepCompletionCode": int(run.failed),
            "StepNodeCount": nodes,
            "StepTaskInstanceCount": nodes * machine.cores,
            "StepWallClockLimitHard": run.limit_s,
            "StepPowerConsumption": round(nodes * 0.5 * (run.ended_s - run.started_s) / 3600, 3),
        }
        tags = "".join(f"<LL_{name}>{value}</LL_{name}>" for name, value in fields.items())
        steps.append(f"<JobStep>{tags}</JobStep>\n")
    return f"<!-- Simulated. -->\n<History>\n{''.join(steps)}</History>\n"


def ibnetdiscover(machine: Machine, at_s: int, unplugged: Collection[str] = ()) -> str:
    """A two-level fat tree. As in a real dump, a host without its cable is simply absent."""
    leaves = [f"{machine.name}-leaf{n + 1}" for n in range(machine.size // HOSTS_PER_LEAF)]
    spines = [f"{machine.name}-spine{n + 1}" for n in range(SPINES)]
    ids = {
        name: f"{'H' if name in machine.hosts else 'S'}-{MACHINES.index(machine) + 1:012x}{lid:04x}"
        for lid, name in enumerate([*spines, *leaves, *machine.hosts], 1)
    }
    cables = [
        (leaf, HOSTS_PER_LEAF + up, spine, down)
        for down, leaf in enumerate(leaves, 1)
        for up, spine in enumerate(spines, 1)
    ]
    cables += [
        (leaves[at // HOSTS_PER_LEAF], at % HOSTS_PER_LEAF + 1, host, 1)
        for at, host in enumerate(machine.hosts)
        if host not in unplugged
    ]
    cables += [(far, far_port, near, port) for near, port, far, far_port in cables]
    described = {name: f"{name} HCA-1" if name in machine.hosts else name for name in ids}
    moment = datetime.fromtimestamp(at_s, UTC).ctime()
    lines = ["#", f"# Topology file: generated on {moment}", "#", "# Simulated.", ""]
    for name, id_ in ids.items():
        if name not in unplugged:
            kind = "Ca\t1" if name in machine.hosts else "Switch\t40"
            lines.append(f'{kind} "{id_}"\t\t# "{described[name]}"')
            lines += [
                f'[{port}]\t"{ids[far]}"[{far_port}]\t\t# "{described[far]}"'
                f" lid {int(ids[far][-4:], 16)} {machine.link}"
                for near, port, far, far_port in sorted(cables)
                if near == name
            ]
            lines.append("")
    return "\n".join(lines) + "\n"


def h2o_reply(machine: Machine, origin: str, random: Random, slow: Collection[str] = ()) -> str:
    def round_trip_us(size: int, target: str) -> float:
        leaves = {machine.hosts.index(host) // HOSTS_PER_LEAF for host in (origin, target)}
        us = machine.rtt_us + 0.5 * (len(leaves) - 1) + 2e6 * size / machine.bytes_per_s
        return us * random.uniform(0.98, 1.06) * (2.4 if {origin, target} & set(slow) else 1)

    times = [[round_trip_us(size, target) for target in machine.hosts] for size in SIZES]
    rates = [[2e6 * size / us for us in row] for size, row in zip(SIZES, times, strict=True)]
    reply = {"microseconds": times, "bandwidths": rates, "nodes": list(map(_node, machine.hosts))}
    return json.dumps(reply | {"table": {"description": f"Launched from {_node(origin)}"}})


def _node(host: str) -> str:
    return f"{host}/192.0.2.{int(host[-2:])}:54321"
