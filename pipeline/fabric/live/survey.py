"""Read ports, and follow what is new beyond them.

One algorithm serves a first discovery, a sweep and the check of a few switches: they differ only
in the ports that it starts from. It goes level by level, nearest first, so that a cable is asked
about from one end only, and no route is used after a fault on it has been found.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pipeline.fabric.live import mads
from pipeline.fabric.live.chart import Chart, Device, Port, Rate
from pipeline.fabric.live.mads import NodeInfo, Talk, smp
from pipeline.fabric.live.mkeys import MKeys
from streams.errors import Unreachable


class Met(NamedTuple):
    """A node that answered."""

    route: bytes
    key: int
    info: NodeInfo


def discover(chart: Chart, keys: MKeys) -> Talk[None]:
    """Walk the whole fabric."""
    survey = Survey(chart, keys, thorough=True)
    yield from survey.meet_root()
    yield from survey.read(port for guid in chart.routes() for port in chart.exits(guid))


class Survey:
    """One pass, in one `read` or several. A thorough one asks who is at the end of each cable."""

    def __init__(self, chart: Chart, keys: MKeys, *, thorough: bool) -> None:
        self._chart = chart
        self._keys = keys
        self._thorough = thorough
        self._done: set[Port] = set()
        self._described: set[int] = set()
        """The port GUIDs of the nodes that have given their descriptions."""
        self._pending: dict[int, set[int]] = defaultdict(set)

    def meet_root(self) -> Talk[None]:
        tries = {self._chart.root: (b"", self._keys.for_local_port())}
        met = yield from self._meet(tries)
        if not met:
            raise Unreachable(
                "the local InfiniBand port does not answer; if the subnet has an M_Key, "
                "set m_key or guid2mkey"
            )
        info = met[self._chart.root].info
        self._chart.put_root((info.guid, info.port))

    def read(self, ports: Iterable[Port]) -> Talk[None]:
        chart, pending = self._chart, self._pending
        for guid, number in ports:
            if (guid, number) not in self._done:
                pending[guid].add(number)
        reached = chart.routes()
        doubted: set[int] = set()
        regained: set[int] = set()
        while True:
            if (routes := chart.routes()) is not reached:
                for guid in routes.keys() - reached.keys():
                    regained.add(guid)
                    pending[guid].update(number for _, number in chart.exits(guid))
                reached = routes
            if not (level := nearest(pending, routes)):
                break
            numbers = {guid: sorted(pending.pop(guid)) for guid in level}
            for guid in (yield from self._absent(level)):
                del numbers[guid]
                self._doubt(guid, again=guid in doubted)
                doubted.add(guid)
            wanted = ((guid, number) for guid in numbers for number in numbers[guid])
            unread = [port for port in wanted if port not in self._done]
            up = yield from self._read_rates(unread, level)
            yield from self._follow(up, level, regained)
        pending.clear()

    def _absent(self, level: dict[int, bytes]) -> Talk[list[int]]:
        """The nodes whose routes now lead nowhere, or to another node."""
        devices = self._chart.devices
        answers = yield [smp(route, devices[g].key, mads.NODE_INFO) for g, route in level.items()]
        return [
            guid
            for guid, data in zip(level, answers.data, strict=True)
            if not data or mads.node_info(data).guid != guid
        ]

    def _doubt(self, guid: int, *, again: bool) -> None:
        """Use no cable into this switch until it has carried an answer again."""
        if guid == self._chart.root[0]:
            raise Unreachable("the local InfiniBand port stopped answering")
        for port in self._chart.exits(guid):
            far = self._chart.cables.get(port)
            if far and (far == self._chart.root or self._chart.is_switch(far[0])):
                self._chart.put_mute(far)
                if not again:
                    self._read_again(far)

    def _read_again(self, port: Port) -> None:
        if port == self._chart.root or self._chart.is_switch(port[0]):
            self._done.discard(port)
            self._pending[port[0]].add(port[1])

    def _read_rates(self, ports: list[Port], routes: dict[int, bytes]) -> Talk[dict[Port, Rate]]:
        """Chart the ports that are down, and return those that are up."""
        chart, devices = self._chart, self._chart.devices
        answers = yield [smp(routes[g], devices[g].key, mads.PORT_INFO, n) for g, n in ports]
        self._done.update(ports)
        up: dict[Port, Rate] = {}
        for port, data in zip(ports, answers.data, strict=True):
            if not data:
                if data is None and port not in chart.cables and port not in chart.down:
                    chart.put_mute(port)
            elif mads.is_up(data):
                up[port] = mads.width(data), mads.speed(data, devices[port[0]].extended_speeds)
            elif (peer := chart.put_down(port)) and peer not in self._done:
                self._read_again(peer)
        unsure = [p for p in up if up[p][1] == "QDR" and mads.may_be_fdr10(devices[p[0]].info)]
        answers = yield [
            smp(routes[guid], devices[guid].key, mads.MELLANOX_PORT_INFO, number)
            for guid, number in unsure
        ]
        for port, data in zip(unsure, answers.data, strict=True):
            was_fdr10 = chart.rates.get(port, (None, None))[1] == "FDR10"
            if mads.is_fdr10(data) if data else was_fdr10:
                up[port] = up[port][0], "FDR10"
        return up

    def _follow(
        self, up: dict[Port, Rate], routes: dict[int, bytes], regained: set[int]
    ) -> Talk[None]:
        chart = self._chart
        tries = {}
        for port, rate in up.items():
            guid, number = port
            far = chart.cables.get(port)
            if far and not (self._thorough or guid in regained or self._is_unsure(port, far)):
                chart.put_rate(port, rate)
                self._done.add(far)
            elif len(routes[guid]) < chart.max_hops:
                last_key = chart.devices[far[0]].key if far else None
                keys = self._keys.beyond(chart.devices[guid].info.port_guid, number, last_key)
                tries[port] = routes[guid] + bytes([number]), keys
        met = yield from self._meet(tries)
        orphans = []
        for port in tries:
            if peer := met.get(port):
                far = peer.info.guid, peer.info.port
                orphans += chart.connect(port, far, up[port])
                self._done.add(far)
            else:
                chart.put_mute(port)
        for port in orphans:
            if port not in self._done:
                self._read_again(port)

    def _is_unsure(self, port: Port, far: Port) -> bool:
        chart = self._chart
        return port in chart.mute or far in chart.mute or not chart.devices[far[0]].lid_of(far[1])

    def _meet(self, tries: dict[Port, tuple[bytes, tuple[int, ...]]]) -> Talk[dict[Port, Met]]:
        """Ask who is at the end of each route, with each of its keys in turn, and chart them."""
        met = {}
        turn = 0
        while tries:
            answers = yield [smp(way, keys[turn], mads.NODE_INFO) for way, keys in tries.values()]
            unanswered = {}
            for (port, (route, keys)), data in zip(tries.items(), answers.data, strict=True):
                if data:
                    met[port] = Met(route, keys[turn], mads.node_info(data))
                elif turn + 1 < len(keys):
                    unanswered[port] = route, keys
            tries, turn = unanswered, turn + 1
        yield from self._describe(met.values())
        return {port: one for port, one in met.items() if one.info.guid in self._chart.devices}

    def _describe(self, met: Iterable[Met]) -> Talk[None]:
        new = {one.info.port_guid: one for one in met if one.info.port_guid not in self._described}
        questions = []
        for route, key, info in new.values():
            questions.append(smp(route, key, mads.NODE_DESCRIPTION))
            questions.append(smp(route, key, mads.PORT_INFO, _own_port(info)))
        data = (yield questions).data
        for (_, key, info), text, port_info in zip(
            new.values(), data[::2], data[1::2], strict=True
        ):
            if text is not None and port_info:
                extended = mads.has_extended_speeds(port_info)
                lids = {_own_port(info): mads.lid(port_info)}
                self._chart.put_device(Device(info, mads.description(text), key, extended, lids))
                self._described.add(info.port_guid)


def _own_port(info: NodeInfo) -> int:
    return 0 if info.kind == mads.SWITCH else info.port


def nearest(guids: Iterable[int], routes: dict[int, bytes]) -> dict[int, bytes]:
    """Of the nodes that have a route, those with the fewest hops."""
    routed = {guid: routes[guid] for guid in guids if guid in routes}
    hops = min(map(len, routed.values()), default=0)
    return {guid: route for guid, route in routed.items() if len(route) == hops}
