"""What a collector believes about its fabric, and the routes by which it can ask."""

from dataclasses import dataclass, field

from pipeline.fabric.live.mads import SWITCH, NodeInfo

PortId = tuple[int, int]
"""A node's GUID and a port number."""
WidthAndSpeed = tuple[int | None, str | None]
"""Lanes and speed."""


@dataclass(slots=True)
class Device:
    info: NodeInfo
    description: str
    key: int = field(repr=False)
    """The M_Key that it last answered to."""
    speed_fields: int
    """How many of PortInfo's extended speed fields it fills."""
    lids: dict[int, int] = field(default_factory=dict)
    """By port. A switch has one, at port 0."""

    def lid_of(self, port: int) -> int:
        return self.lids.get(0 if self.info.kind == SWITCH else port, 0)


class FabricMap:
    """Only an answer takes a cable off the map. A time-out marks a port as silent."""

    def __init__(self, max_hops: int) -> None:
        self.max_hops = max_hops
        self.root: PortId = (0, 0)
        self.devices: dict[int, Device] = {}
        self.cables: dict[PortId, PortId] = {}
        """Each cable, from both of its ends."""
        self.rates: dict[PortId, WidthAndSpeed] = {}
        self.down: set[PortId] = set()
        self.silent: dict[PortId, None] = {}
        """Ports beyond which nothing answers, the one that was tried longest ago first."""
        self.changed: set[int] = set()
        """The nodes of which there is news, until whoever reports it empties this."""
        self._trunks: dict[int, dict[int, int]] = {}
        """For each node and each of its ports that leads to a switch, that switch."""
        self._routes: dict[int, bytes] | None = None

    def routes(self) -> dict[int, bytes]:
        """The shortest route to the local node and to each switch within reach, nearest first."""
        if self._routes is None:
            routes = self._routes = {self.root[0]: b""}
            queue = [self.root[0]]
            for guid in queue:
                if len(route := routes[guid]) < self.max_hops:
                    for port, far in self._trunks.get(guid, {}).items():
                        if far not in routes and self._leaves_by((guid, port)):
                            routes[far] = route + bytes([port])
                            queue.append(far)
        return self._routes

    def _leaves_by(self, port: PortId) -> bool:
        return port not in self.silent and self.is_exit(port)

    def is_exit(self, port: PortId) -> bool:
        """Whether a directed route may leave by it."""
        return port == self.root or self.devices[port[0]].info.kind == SWITCH

    def is_switch(self, guid: int) -> bool:
        return self.devices[guid].info.kind == SWITCH

    def exits(self, guid: int) -> list[PortId]:
        """The ports by which a question can leave this node."""
        if self.is_switch(guid):
            return [(guid, port) for port in range(1, self.devices[guid].info.ports + 1)]
        return [self.root] if guid == self.root[0] else []

    def working(self, guid: int) -> list[tuple[PortId, PortId]]:
        """A node's cables that are known to carry answers."""
        ends = ((port, self.cables.get(port)) for port in self.exits(guid))
        return [(port, far) for port, far in ends if far and port not in self.silent]

    def put_root(self, root: PortId) -> None:
        if root != self.root:
            self.root, self._routes = root, None

    def put_device(self, device: Device) -> None:
        if old := self.devices.get(device.info.guid):
            device.lids = old.lids | device.lids
        if not old or (old.description, old.lids) != (device.description, device.lids):
            self.changed.add(device.info.guid)
        self.devices[device.info.guid] = device

    def connect(self, near: PortId, far: PortId, rate: WidthAndSpeed) -> list[PortId]:
        """Note a cable that carried an answer. Return the ports that lost their peers to it."""
        orphans = []
        if self.cables.get(near) != far:
            for end, other in ((near, far), (far, near)):
                if end in self.cables and (orphan := self._unplug(end)):
                    orphans.append(orphan)
                self.cables[end] = other
                self.down.discard(end)
                if self.devices[other[0]].info.kind == SWITCH:
                    self._trunks.setdefault(end[0], {})[end[1]] = other[0]
                    self._routes = None
            self.changed.update((near[0], far[0]))
        if self.silent:
            self._clear_silent(near)
            self._clear_silent(far)
        self.put_rate(near, rate)
        return orphans

    def put_rate(self, port: PortId, rate: WidthAndSpeed) -> None:
        if self.rates.get(port) != rate:
            self.rates[port] = self.rates[self.cables[port]] = rate
            self.changed.add(port[0])

    def put_down(self, port: PortId) -> PortId | None:
        """Return the port that was its peer."""
        if port in self.down:
            return None
        self.down.add(port)
        self.changed.add(port[0])
        self._clear_silent(port)
        return self._unplug(port)

    def put_silent(self, port: PortId) -> None:
        if port not in self.silent:
            self._routes = None
            self.changed.add(port[0])
        self.down.discard(port)
        self.silent.pop(port, None)
        self.silent[port] = None

    def _clear_silent(self, port: PortId) -> None:
        if port in self.silent:
            del self.silent[port]
            self._routes = None
            self.changed.add(port[0])

    def _unplug(self, port: PortId) -> PortId | None:
        if (far := self.cables.get(port)) is not None:
            for end in {port, far}:
                del self.cables[end]
                self.rates.pop(end, None)
                if self._trunks.get(end[0], {}).pop(end[1], None) is not None:
                    self._routes = None
        return far
