"""Synthetic fat trees, to be recabled and printed as ibnetdiscover and iblinkinfo would."""

from datetime import UTC, datetime
from math import ceil

from pipeline.fabric.dumps import read_dumps

START_S = 1_780_000_000
SIGNALLING = {
    "SDR": "2.5 Gbps",
    "DDR": "5.0 Gbps",
    "QDR": "10.0 Gbps",
    "FDR10": "10.0 Gbps (FDR10)",
    "FDR": "14.0625 Gbps",
    "EDR": "25.78125 Gbps",
    "HDR": "53.125 Gbps",
    "NDR": "106.25 Gbps",
    "XDR": "212.5 Gbps",
}


class FatTree:
    """Hosts `n0001`… on `leaf1`…, under `spine1`…, and under `core1`… if there are several pods.

    A node is known by its description. Adapters are `n0001 HCA-1`, one for each rail.
    """

    def __init__(self, hosts, rails=1, radix=36, rate="4xQDR", guid=0x1000):
        self.rate, self.radix = rate, radix
        self.at_s = START_S
        self.guids, self.switches, self.cables = {}, set(), {}
        self._next_guid = guid
        half = radix // 2
        leaves = []
        for first in range(0, hosts, half):
            for rail in range(1, rails + 1):
                leaves.append(self.add(f"leaf{len(leaves) + 1}", switch=True))
                for port, host in enumerate(range(first, min(first + half, hosts)), 1):
                    self.plug((leaves[-1], port), (self.add(f"n{host + 1:04} HCA-{rail}"), 1))
        size = radix if len(leaves) <= radix else half
        pods = ceil(len(leaves) / size)
        assert pods <= radix, "too many hosts for three levels"
        for pod in range(pods):
            for plane in range(half):
                spine = self.add(f"spine{pod * half + plane + 1}", switch=True)
                for port, leaf in enumerate(leaves[pod * size : (pod + 1) * size], 1):
                    self.plug((leaf, half + plane + 1), (spine, port))
                for up in range(half if pods > 1 else 0):
                    core = self.add(f"core{plane * half + up + 1}", switch=True)
                    self.plug((spine, half + up + 1), (core, pod + 1))

    def add(self, name, *, switch=False):
        if name not in self.guids:
            self._next_guid += 16
            self.guids[name] = f"{self._next_guid:016x}"
        if switch:
            self.switches.add(name)
        return name

    def plug(self, one, other, rate=None):
        self.unplug(*one)
        self.unplug(*other)
        self.cables[one], self.cables[other] = (other, rate or self.rate), (one, rate or self.rate)

    def unplug(self, name, port=1):
        """Return the far end."""
        far, _ = self.cables.pop((name, port), (None, None))
        self.cables.pop(far, None)
        return far

    def narrow(self, name, port, rate):
        self.plug((name, port), self.cables[name, port][0], rate)

    def swap(self, one, other):
        far_one, far_other = self.unplug(*one), self.unplug(*other)
        self.plug(one, far_other)
        self.plug(other, far_one)

    def power_off(self, name):
        """Return its cables, for plugging in again."""
        ends = [end for end in self.cables if end[0] == name]
        return [(end, self.unplug(*end)) for end in ends]

    def rename(self, old, new):
        cables = self.power_off(old)
        self.guids[new] = self.guids.pop(old)
        if old in self.switches:
            self.switches = self.switches - {old} | {new}
        for (_, port), far in cables:
            self.plug((new, port), far)

    def replace(self, name):
        """Another device of the same name takes over its cables."""
        del self.guids[name]
        self.add(name)

    def _ports(self, name):
        return range(1, self.radix + 1 if name in self.switches else 2)

    def reached(self):
        """The nodes that a walk from the first leaf finds, switches first."""
        found = [
            min(self.switches, key=lambda name: (not name.startswith("leaf"), len(name), name))
        ]
        seen = set(found)
        for name in found:
            for port in self._ports(name):
                (far, _), _ = self.cables.get((name, port), ((name, 0), None))
                if far not in seen:
                    seen.add(far)
                    found.append(far)
        return sorted(found, key=lambda name: name not in self.switches)

    def _id(self, name):
        return f'"{"S" if name in self.switches else "H"}-{self.guids[name]}"'

    def dump(self, after_s=3600):
        """The standard form, dated later than the dump before it."""
        self.at_s += after_s
        names = self.reached()
        origin = self.guids[names[0]]
        lines = [
            "#",
            f"# Topology file: generated on {datetime.fromtimestamp(self.at_s, UTC).ctime()}",
        ]
        lines += ["#", f"# Initiated from node {origin} port {origin}"]
        for name in names:
            guid, switch = int(self.guids[name], 16), name in self.switches
            lines += ["", "vendid=0x2c9", "devid=0x1003", f"sysimgguid={guid:#x}"]
            if switch:
                lines.append(f"switchguid={guid:#x}({guid:x})")
                lines.append(
                    f'Switch\t{self.radix} {self._id(name)}\t\t# "{name}" base port 0 lid 0 lmc 0'
                )
            else:
                lines += [f"caguid={guid:#x}", f'Ca\t1 {self._id(name)}\t\t# "{name}"']
            for port in self._ports(name):
                if (name, port) in self.cables:
                    (far, far_port), rate = self.cables[name, port]
                    near = f"[{port}]" if switch else f"[{port}]({guid + 1:x}) "
                    own = "" if switch else "lid 0 lmc 0 "
                    lines.append(
                        f'{near}\t{self._id(far)}[{far_port}]\t\t# {own}"{far}" lid 0 {rate}'
                    )
        return "\n".join(lines) + "\n"

    def rows(self):
        """The form of `ibnetdiscover -p`."""

        def half(name, port):
            return f"{'SW' if name in self.switches else 'CA'}     0 {port:2} 0x{self.guids[name]}"

        lines = []
        for name in self.reached():
            for port in self._ports(name):
                if (name, port) in self.cables:
                    far, rate = self.cables[name, port]
                    rest = f"{rate.replace('x', 'x ')} - {half(*far)} ( '{name}' - '{far[0]}' )"
                else:
                    rest = f"4x SDR {' ' * 35}'{name}'"
                lines.append(f"{half(name, port)} {rest}")
        return "\n".join(lines) + "\n"

    def link_list(self, *, line=False):
        """iblinkinfo's default form or `--line`, with the formats of rdma-core's iblinkinfo.c."""
        lids = {name: lid for lid, name in enumerate(self.guids, 1)}

        def guid(name):
            return f"0x{int(self.guids[name], 16) + (name not in self.switches):016x} "

        lines = []
        for name in self.reached():
            switch = name in self.switches
            if line:
                start = f'{guid(name)}"{name:>30}" '
            else:
                lines.append(f"Switch: {guid(name)}{name}:" if switch else f"CA: {name}:")
                start = " " * 6 + ("" if switch else guid(name))
            for port in self._ports(name):
                rest = f'{"Down":>20}/ Polling)==>{"":13}[  ] "" ( )'
                if (name, port) in self.cables:
                    (far, far_port), rate = self.cables[name, port]
                    width, speed = rate.split("x")
                    rest = f"{width:>2}X {SIGNALLING[speed]:>18} Active/  LinkUp)==>  "
                    rest += f'{guid(far) * line}{lids[far]:6} {far_port:4}[  ] "{far}" ( )'
                lines.append(f"{start}{lids[name]:6} {port:4}[  ] ==({rest}")
        return "\n".join(lines) + "\n"

    def link_lines(self):
        return self.link_list(line=True)

    def observation(self, after_s=3600):
        return parsed(self.dump(after_s)).observation(self.at_s * 1000)

    def disturb(self, rng):
        """One random thing that happens to fabrics."""
        ends = sorted(self.cables)
        one, other = rng.choice(ends), rng.choice(ends)
        free = [(s, p) for s in sorted(self.switches) for p in self._ports(s) if (s, p) not in ends]
        loose = [n for n in sorted(self.guids.keys() - self.switches) if (n, 1) not in self.cables]
        match rng.randrange(8):
            case 0:
                self.unplug(*one)
            case 1:
                self.narrow(*one, rng.choice(["1xQDR", "4xQDR", "4xSDR", "4xEDR"]))
            case 2 if {one[0], other[0]} <= self.switches and self.cables[one][0] != other != one:
                self.swap(one, other)
            case 3 if one[0] != "leaf1":
                self.power_off(one[0])
            case 4 if one[0] != "leaf1":
                self.replace(one[0])
            case 5 if one[0] not in self.switches:
                self.rename(one[0], f"m{rng.randrange(10**6)} HCA-1")
            case _ if len(free) > 1:
                near, far = rng.sample(free, 2)
                self.plug(near, (rng.choice(loose), 1) if loose and rng.random() < 0.5 else far)


def parsed(text):
    def reject(line, reason, payload):
        raise AssertionError(f"line {line}: {reason}")

    [dump] = read_dumps(enumerate(text.splitlines(keepends=True), 1), reject)
    return dump
