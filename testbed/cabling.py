"""Synthetic fabrics, written as ibsim loads them."""

from collections import defaultdict
from itertools import count
from math import ceil


class Cabling:
    """Nodes go by their descriptions. The first is the one that programs are attached to."""

    def __init__(self):
        self.guids = {}
        self.ports = {}
        self.cables = defaultdict(dict)

    def add(self, name, ports=1):
        """A switch, if it has more than two ports."""
        self.guids[name] = 0x0002C90300000000 + 0x100 * (len(self.guids) + 1)
        self.ports[name] = ports

    def join(self, one, other):
        """Cable the lowest free ports of two nodes."""
        a, b = (next(n for n in count(1) if n not in self.cables[end]) for end in (one, other))
        self.cables[one][a], self.cables[other][b] = (other, b), (one, a)

    def is_switch(self, name):
        return self.ports[name] > 2

    def id(self, name):
        return f'"{"S" if self.is_switch(name) else "H"}-{self.guids[name]:016x}"'

    def write(self, path):
        lines = []
        for name, guid in self.guids.items():
            key, kind = ("switchguid", "Switch") if self.is_switch(name) else ("caguid", "Ca")
            lines += ["", "vendid=0x2c9", f"sysimgguid={guid:#x}", f"{key}={guid:#x}"]
            lines.append(f'{kind}\t{self.ports[name]} {self.id(name)}\t\t# "{name}"')
            for port, (far, far_port) in sorted(self.cables[name].items()):
                lines.append(f'[{port}]\t{self.id(far)}[{far_port}]\t\t# "{far}" lid 0 4xEDR')
        path.write_text("\n".join(lines) + "\n")
        return path


def two_level(leaves=3, hosts_per_leaf=2, spines=2):
    """Hosts `n01`, `n02`… on each leaf's first ports, then an uplink to each spine."""
    fabric = Cabling()
    hosts = [f"n{number + 1:02} HCA-1" for number in range(leaves * hosts_per_leaf)]
    for host in hosts:
        fabric.add(host)
    for spine in range(spines):
        fabric.add(f"spine{spine + 1}", leaves + 3)
    for leaf in range(leaves):
        fabric.add(name := f"leaf{leaf + 1}", hosts_per_leaf + spines + 2)
        for host in hosts[leaf * hosts_per_leaf :][:hosts_per_leaf]:
            fabric.join(name, host)
        for spine in range(spines):
            fabric.join(name, f"spine{spine + 1}")
    return fabric


def fat_tree(adapters):
    """Three levels of 36-port switches, in pods of 18 leaves, without oversubscription."""
    fabric = Cabling()
    pods = ceil(adapters / 324)
    cores = ceil(pods / 2)
    for host in range(adapters):
        fabric.add(f"n{host:05} HCA-1")
    for leaf in range(ceil(adapters / 18)):
        fabric.add(f"leaf{leaf}", 36)
        for host in range(leaf * 18, min(leaf * 18 + 18, adapters)):
            fabric.join(f"leaf{leaf}", f"n{host:05} HCA-1")
    for plane in range(18):
        for core in range(cores):
            fabric.add(f"core{plane}-{core}", 36)
        for pod in range(pods):
            fabric.add(spine := f"spine{pod}-{plane}", 36)
            for leaf in range(pod * 18, min(pod * 18 + 18, ceil(adapters / 18))):
                fabric.join(spine, f"leaf{leaf}")
            for uplink in range(pod * 18, pod * 18 + 18):
                fabric.join(spine, f"core{plane}-{uplink % cores}")
    return fabric
