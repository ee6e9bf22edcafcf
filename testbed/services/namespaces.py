"""Hosts in network namespaces of the test's own, joined by a bridge and to nothing else."""

import subprocess
from pathlib import Path

from testbed.services.servers import missing, require, stop, wait_for


class Network:
    """Host `n` is at 192.0.2.n, from 1. The bridge's namespace, number 0, is at 192.0.2.254."""

    def __init__(self, hosts):
        self._ip, self._tc = require("ip", "iproute2"), require("tc", "iproute2")
        unshare = [require("unshare", "util-linux"), "--user", "--map-root-user", "--net"]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            missing("user namespaces", "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0")
        self.addresses = [f"192.0.2.{number}" for number in range(1, hosts + 1)]
        self._holders = []
        self._hold(unshare)
        self._links(0, "link add hub type bridge", "addr add 192.0.2.254/24 dev hub")
        self._links(0, "link set hub up", "link set lo up")
        for number, address in enumerate(self.addresses, 1):
            pid = self._hold([*self.inside(0), "unshare", "--net"])
            cable = f"link add name port{number} type veth peer name eth0 netns {pid}"
            self._links(0, cable, f"link set port{number} master hub up")
            self._links(number, f"addr add {address}/24 dev eth0", "link set eth0 up")
            self._links(number, "link set lo up")

    def _hold(self, unshare):
        """A namespace lasts while its `cat` does, and that ends with this process at the latest."""
        self._holders.append(holder := subprocess.Popen([*unshare, "cat"], stdin=subprocess.PIPE))
        name = Path(f"/proc/{holder.pid}/comm")
        wait_for(lambda: name.read_text() == "cat\n", "a network namespace")
        return holder.pid

    def inside(self, number):
        """The start of a command that runs in a namespace."""
        target = str(self._holders[number].pid)
        return ["nsenter", "--target", target, "--user", "--net", "--preserve-credentials"]

    def _links(self, number, *commands):
        batch = [*self.inside(number), self._ip, "-batch", "-"]
        subprocess.run(batch, input="\n".join(commands) + "\n", text=True, check=True)

    def limit(self, number, rate):
        """Limit a host's link both ways, to a rate such as `100mbit`."""
        for namespace, device in ((number, "eth0"), (0, f"port{number}")):
            rule = f"qdisc replace dev {device} root tbf rate {rate} burst 64k latency 100ms"
            subprocess.run([*self.inside(namespace), self._tc, *rule.split()], check=True)

    def close(self):
        for holder in self._holders:
            stop(holder)
            holder.stdin.close()
