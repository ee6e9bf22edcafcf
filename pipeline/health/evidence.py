"""Faults that measurements show: port errors, and slow hosts and paths."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pipeline.fabric.counters.store import PortKey
from pipeline.fabric.parts import Port
from pipeline.health.conditions import Conditions
from pipeline.health.faults import Fault, FaultInterval
from pipeline.health.trunks import cable_text, link_id
from pipeline.nettest.watch import NetworkWatch
from pipeline.site.aliases import Host

MAX_ID_CHARS = 600
"""PostgreSQL indexes about 2,700 bytes."""


@dataclass
class Evidence:
    intervals: dict[str, FaultInterval] = field(default_factory=dict)
    reasons: dict[Host, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Why hosts are degraded."""

    def add(self, fault: Fault, hosts: list[Host]) -> None:
        self.intervals.setdefault(fault.id, (fault, hosts))


def weigh(
    errors: Mapping[PortKey, str],
    watch: NetworkWatch,
    fabrics: Mapping[str, Conditions],
    faulty: Callable[[Host], bool],
) -> Evidence:
    """A symptom is no fault of its own where a cause is known.

    A bad cable explains its errors, and either explains why the hosts behind it test slow.
    """
    evidence = Evidence()
    for (fabric, guid, number), reason in errors.items():
        _port_errors(evidence, fabric, fabrics.get(fabric), Port(guid, number), reason)
    explained = {host for _, hosts in evidence.intervals.values() for host in hosts}
    for host, verdicts in watch.slow_hosts.items():
        evidence.reasons[host] += [verdict.summary for verdict in verdicts]
        if host not in explained and not faulty(host):
            summary = f"{host[1]} is degraded: {verdicts[0].summary}"
            evidence.add(Fault("slow/{}/{}".format(*host), "slow_host", summary), [host])
    for verdict in watch.slow_paths:
        ends = sorted(filter(None, (verdict.host, verdict.target)))
        if not any(host in explained or faulty(host) for host in ends):
            id_ = "/".join(("path", *(part for host in ends for part in host)))[:MAX_ID_CHARS]
            evidence.add(Fault(id_, "slow_path", verdict.summary), ends)
    return evidence


def _port_errors(
    evidence: Evidence, fabric: str, conditions: Conditions | None, port: Port, reason: str
) -> None:
    link = conditions and conditions.stored.topology.link_at(port)
    if not conditions or not link:
        summary = f"port {port.guid}[{port.number}] counts {reason}"
        id_ = f"errors/{fabric}/{port.guid}:{port.number}"
        evidence.add(Fault(id_, "link_errors", summary, fabric), [])
        return
    topology = conditions.stored.topology
    if not topology.works(link):
        return
    summary = f"{cable_text(topology, link.ends)} counts {reason}"
    switches = tuple(end.guid for end in link.ends if end.guid in topology.tree.switches)
    hosts = [host for name in topology.tree.behind(link.ends) for host in conditions.owners(name)]
    if len(switches) < 2:
        for host in hosts:
            evidence.reasons[host].append(summary)
    if link.ends not in topology.faulty:
        id_ = link_id(fabric, link.ends).replace("link", "errors", 1)
        evidence.add(Fault(id_, "link_errors", summary, fabric, switches), hosts)
