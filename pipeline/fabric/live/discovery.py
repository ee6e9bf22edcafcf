"""Read ports, and follow what is new beyond them.

One algorithm serves a first discovery, a sweep and the check of a few switches: they differ only
in the ports that it starts from. It goes level by level, nearest first, so that a cable is asked
about from one end only, and no route is used after a fault on it has been found.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pipeline.fabric.live import mads
from pipeline.fabric.live.fabric_map import Device, FabricMap, PortId, WidthAndSpeed
from pipeline.fabric.live.mads import Exchange, NodeInfo, smp
from pipeline.fabric.live.mkeys import MKeys
from streams.errors import Unreachable


class FoundNode(NamedTuple):
    """A node that answered."""

    route: bytes
    key: int
    info: NodeInfo


def discover(fabric_map: FabricMap, keys: MKeys) -> Exchange[None]:
    """Walk the whole fabric."""
    survey = Discovery(fabric_map, keys, thorough=True)
    yield from survey.identify_root()
    yield from survey.read(port for guid in fabric_map.routes() for port in fabric_map.exits(guid))


class Discovery:
    """One pass, in one `read` or several. A thorough one asks who is at the end of each cable."""

    def __init__(self, fabric_map: FabricMap, keys: MKeys, *, thorough: bool) -> None:
        self._map = fabric_map
        self._keys = keys
        self._thorough = thorough
        self._done: set[PortId] = set()
        self._described: set[int] = set()
        """The port GUIDs of the nodes that have given their descriptions."""
        self._pending: dict[int, set[int]] = defaultdict(set)

    def identify_root(self) -> Exchange[None]:
        tries = {self._map.root: (b"", self._keys.for_local_port())}
        found = yield from self._identify(tries)
        if not found:
            raise Unreachable(
                "the local InfiniBand port does not answer; if the subnet has an M_Key, "
                "set m_key or guid2mkey"
            )
        info = found[self._map.root].info
        self._map.put_root((info.guid, info.port))

    def read(self, ports: Iterable[PortId]) -> Exchange[None]:
        fabric_map, pending = self._map, self._pending
        for guid, number in ports:
            if (guid, number) not in self._done:
                pending[guid].add(number)
        reached = fabric_map.routes()
        distrusted: set[int] = set()
        regained: set[int] = set()
        while True:
            if (routes := fabric_map.routes()) is not reached:
                for guid in routes.keys() - reached.keys():
                    regained.add(guid)
                    pending[guid].update(number for _, number in fabric_map.exits(guid))
                reached = routes
            if not (level := nearest(pending, routes)):
                break
            numbers = {guid: sorted(pending.pop(guid)) for guid in level}
            for guid in (yield from self._absent(level)):
                del numbers[guid]
                self._distrust(guid, again=guid in distrusted)
                distrusted.add(guid)
            wanted = ((guid, number) for guid in numbers for number in numbers[guid])
            unread = [port for port in wanted if port not in self._done]
            up = yield from self._read_rates(unread, level)
            yield from self._follow(up, level, regained)
        pending.clear()

    def _absent(self, level: dict[int, bytes]) -> Exchange[list[int]]:
        """The nodes whose routes now lead nowhere, or to another node."""
        devices = self._map.devices
        answers = yield [smp(route, devices[g].key, mads.NODE_INFO) for g, route in level.items()]
        return [
            guid
            for guid, data in zip(level, answers.data, strict=True)
            if not data or mads.node_info(data).guid != guid
        ]

    def _distrust(self, guid: int, *, again: bool) -> None:
        """Use no cable into this switch until it has carried an answer again."""
        if guid == self._map.root[0]:
            raise Unreachable("the local InfiniBand port stopped answering")
        for port in self._map.exits(guid):
            far = self._map.cables.get(port)
            if far and self._map.is_exit(far):
                self._map.put_silent(far)
                if not again:
                    self._read_again(far)

    def _read_again(self, port: PortId) -> None:
        if self._map.is_exit(port):
            self._done.discard(port)
            self._pending[port[0]].add(port[1])

    def _read_rates(
        self, ports: list[PortId], routes: dict[int, bytes]
    ) -> Exchange[dict[PortId, WidthAndSpeed]]:
        """Record the ports that are down, and return those that are up."""
        fabric_map, devices = self._map, self._map.devices
        answers = yield [smp(routes[g], devices[g].key, mads.PORT_INFO, n) for g, n in ports]
        self._done.update(ports)
        up: dict[PortId, WidthAndSpeed] = {}
        for port, data in zip(ports, answers.data, strict=True):
            if not data:
                if data is None and port not in fabric_map.cables and port not in fabric_map.down:
                    fabric_map.put_silent(port)
            elif mads.is_up(data):
                up[port] = mads.width(data), mads.speed(data, devices[port[0]].speed_fields)
            elif (peer := fabric_map.put_down(port)) and peer not in self._done:
                self._read_again(peer)
        unsure = [p for p in up if up[p][1] == "QDR" and mads.may_be_fdr10(devices[p[0]].info)]
        answers = yield [
            smp(routes[guid], devices[guid].key, mads.MELLANOX_PORT_INFO, number)
            for guid, number in unsure
        ]
        for port, data in zip(unsure, answers.data, strict=True):
            was_fdr10 = fabric_map.rates.get(port, (None, None))[1] == "FDR10"
            if mads.is_fdr10(data) if data else was_fdr10:
                up[port] = up[port][0], "FDR10"
        return up

    def _follow(
        self, up: dict[PortId, WidthAndSpeed], routes: dict[int, bytes], regained: set[int]
    ) -> Exchange[None]:
        fabric_map = self._map
        tries = {}
        for port, rate in up.items():
            guid, number = port
            far = fabric_map.cables.get(port)
            if far and not (self._thorough or guid in regained or self._is_unsure(port, far)):
                fabric_map.put_rate(port, rate)
                self._done.add(far)
            elif len(routes[guid]) < fabric_map.max_hops:
                last_key = fabric_map.devices[far[0]].key if far else None
                keys = self._keys.beyond(fabric_map.devices[guid].info.port_guid, number, last_key)
                tries[port] = routes[guid] + bytes([number]), keys
        found = yield from self._identify(tries)
        orphans = []
        for port in tries:
            if peer := found.get(port):
                far = peer.info.guid, peer.info.port
                orphans += fabric_map.connect(port, far, up[port])
                self._done.add(far)
            else:
                fabric_map.put_silent(port)
        for port in orphans:
            if port not in self._done:
                self._read_again(port)

    def _is_unsure(self, port: PortId, far: PortId) -> bool:
        fabric_map = self._map
        return (
            port in fabric_map.silent
            or far in fabric_map.silent
            or not fabric_map.devices[far[0]].lid_of(far[1])
        )

    def _identify(
        self, tries: dict[PortId, tuple[bytes, tuple[int, ...]]]
    ) -> Exchange[dict[PortId, FoundNode]]:
        """Ask who is at the end of each route, with each of its keys in turn, and record them."""
        found = {}
        turn = 0
        while tries:
            answers = yield [smp(path, keys[turn], mads.NODE_INFO) for path, keys in tries.values()]
            unanswered = {}
            for (port, (route, keys)), data in zip(tries.items(), answers.data, strict=True):
                if data:
                    found[port] = FoundNode(route, keys[turn], mads.node_info(data))
                elif turn + 1 < len(keys):
                    unanswered[port] = route, keys
            tries, turn = unanswered, turn + 1
        yield from self._describe(found.values())
        return {port: one for port, one in found.items() if one.info.guid in self._map.devices}

    def _describe(self, found: Iterable[FoundNode]) -> Exchange[None]:
        new = {n.info.port_guid: n for n in found if n.info.port_guid not in self._described}
        questions = []
        for route, key, info in new.values():
            questions.append(smp(route, key, mads.NODE_DESCRIPTION))
            questions.append(smp(route, key, mads.PORT_INFO, _own_port(info)))
        data = (yield questions).data
        for (_, key, info), text, port_info in zip(
            new.values(), data[::2], data[1::2], strict=True
        ):
            if text is not None and port_info:
                extended = mads.extended_speed_fields(port_info)
                lids = {_own_port(info): mads.lid(port_info)}
                self._map.put_device(Device(info, mads.description(text), key, extended, lids))
                self._described.add(info.port_guid)


def _own_port(info: NodeInfo) -> int:
    return 0 if info.kind == mads.SWITCH else info.port


def nearest(guids: Iterable[int], routes: dict[int, bytes]) -> dict[int, bytes]:
    """Of the nodes that have a route, those with the fewest hops."""
    routed = {guid: routes[guid] for guid in guids if guid in routes}
    hops = min(map(len, routed.values()), default=0)
    return {guid: route for guid, route in routed.items() if len(route) == hops}
