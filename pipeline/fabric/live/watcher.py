"""A collector's timetable: hints often, and between them a sweep, one switch at a time."""

from collections.abc import Iterator
from itertools import islice
from time import monotonic
from typing import NamedTuple

import orjson

from pipeline.fabric.live import mads
from pipeline.fabric.live.counter_reader import CounterReader
from pipeline.fabric.live.discovery import Discovery, discover, nearest
from pipeline.fabric.live.fabric_map import FabricMap, PortId
from pipeline.fabric.live.mads import Exchange, MadTransport, run_exchange, smp
from pipeline.fabric.live.mkeys import MKeys, load_keys
from pipeline.fabric.live.observations import Observer, RawObservation, load_names
from pipeline.fabric.settings import Collector
from streams.clock import now_ms
from streams.errors import Unreachable

STUCK_PER_POLL = 16
SILENT_PER_POLL = 4


class StateChangePoller:
    def __init__(self, fabric_map: FabricMap) -> None:
        self._map = fabric_map
        self._raised: dict[int, None] = {}
        """The switches whose bit is set, the one that was surveyed longest ago first."""

    def poll(self, keys: MKeys) -> Exchange[None]:
        """Survey a switch that is silent, or whose bit rose or fell.

        A set bit hides further changes, which is why its fall counts too.
        """
        fabric_map = self._map
        survey = Discovery(fabric_map, keys, thorough=True)
        unpolled = dict.fromkeys(filter(fabric_map.is_switch, fabric_map.routes()))
        if not fabric_map.is_switch(fabric_map.root[0]):
            yield from Discovery(fabric_map, keys, thorough=False).read([fabric_map.root])
        while level := nearest(unpolled, fabric_map.routes()):
            answers = yield [
                smp(route, fabric_map.devices[guid].key, mads.SWITCH_INFO)
                for guid, route in level.items()
            ]
            suspects = []
            for guid, data in zip(level, answers.data, strict=True):
                del unpolled[guid]
                if data is None:
                    suspects.append(guid)
                elif data and mads.port_changed(data) != (guid in self._raised):
                    suspects.append(guid)
                    if guid in self._raised:
                        del self._raised[guid]
                    else:
                        self._raised[guid] = None
            yield from survey.read(port for guid in suspects for port in fabric_map.exits(guid))

    def revisit(self, keys: MKeys) -> Exchange[None]:
        """Take turns among what no hint can announce: bits that stay set, and silent ports."""
        fabric_map, routes = self._map, self._map.routes()
        silent = (port for port in fabric_map.silent if port[0] in routes)
        ports = list(islice(silent, SILENT_PER_POLL))
        for port in ports:
            fabric_map.put_silent(port)  # to the back of the queue, whatever comes of this turn
        for guid in list(islice(filter(routes.__contains__, self._raised), STUCK_PER_POLL)):
            self._raised[guid] = self._raised.pop(guid)
            ports += fabric_map.exits(guid)
        yield from Discovery(fabric_map, keys, thorough=True).read(ports)


EVENTS_PER_REPORT = 2000
SWEEP_SHARE = 0.2
"""Of each hint interval, what a sweep gets even when the hints are slow."""


class CounterEvents(NamedTuple):
    """Events for `fabric.counters`, already encoded."""

    values: list[bytes]


class Idle(NamedTuple):
    seconds: float


CollectorOutput = RawObservation | CounterEvents


class Watcher:
    def __init__(
        self, settings: Collector, fabric: str, transport: MadTransport, local_guids: list[int]
    ) -> None:
        self._settings = settings
        self._fabric = fabric
        self._transport = transport
        self._local_guids = local_guids
        self._map = FabricMap(settings.max_hops)
        self._observer = Observer(self._map)
        self._hints = StateChangePoller(self._map)
        self._counter_reader = CounterReader(self._map, settings.quiet_bytes_per_s)
        self._events: list[bytes] = []
        self._falls: dict[PortId, int] = {}
        self._load_files()

    def _load_files(self) -> None:
        self._keys = load_keys(self._settings, self._local_guids)
        self._observer.names = load_names(self._settings.node_name_map)

    def discover(self) -> RawObservation:
        run_exchange(discover(self._map, self._keys), self._transport)
        if not self._map.cables:
            raise Unreachable("the local InfiniBand port is down, or nothing beyond it answers")
        return self._observer.take(now_ms(), everything=True)

    def count(self) -> Iterator[CollectorOutput]:
        """Read every port's counters, once."""
        for guid in self._map.routes():
            self._count(guid)
            if len(self._events) >= EVENTS_PER_REPORT:
                yield from self._reports()
        yield from self._reports()

    def watch(self) -> Iterator[CollectorOutput | Idle]:
        """Go on for ever from a discovery."""
        settings = self._settings
        hint_s = sweep_s = monotonic()
        rediscover_s = sweep_s + settings.rediscover_every
        sweep: Iterator[CollectorOutput | None] | None = None
        while True:
            now_s = monotonic()
            if now_s >= hint_s:
                for poll in (self._hints.poll, self._hints.revisit):
                    run_exchange(poll(self._keys), self._transport)
                    yield from self._reports()
                every_s = settings.hint_every
                hint_s = max(now_s + every_s, monotonic() + SWEEP_SHARE * every_s)
            elif sweep:
                for report in sweep:
                    if report is not None:
                        yield report
                    if monotonic() >= hint_s:
                        break
                else:
                    sweep = None
            elif now_s >= (due_s := min(sweep_s, rediscover_s)):
                if thorough := now_s >= rediscover_s:
                    rediscover_s = now_s + settings.rediscover_every
                sweep, sweep_s = self._sweep(thorough), now_s + settings.sweep_every
            else:
                yield Idle(min(hint_s, due_s) - now_s)

    def _sweep(self, thorough: bool) -> Iterator[CollectorOutput | None]:
        """Yields None wherever the hints may have their turn."""
        fabric_map = self._map
        self._load_files()
        survey = Discovery(fabric_map, self._keys, thorough=thorough)
        run_exchange(survey.identify_root(), self._transport)
        for guid in fabric_map.routes():
            run_exchange(survey.read(fabric_map.exits(guid)), self._transport)
            if self._settings.counters and guid in fabric_map.routes():
                self._count(guid)
            if len(self._events) >= EVENTS_PER_REPORT:
                yield from self._reports()
            yield None
        yield from self._reports()
        yield self._observer.take(now_ms(), everything=thorough)  # time alone steadies a link

    def _count(self, guid: int) -> None:
        """Read the counters of a switch, and of the adapters and routers on it."""
        fabric_map = self._map
        cables = fabric_map.working(guid)
        ports = [port for port, _ in cables]
        ports += [far for _, far in cables if not fabric_map.is_exit(far)]
        found = run_exchange(self._counter_reader.read(ports), self._transport)
        at_ms = now_ms()
        for port, fields in found:
            event = {
                "fabric": self._fabric,
                "guid": f"{port[0]:016x}",
                "port": port[1],
                "at_ms": at_ms,
                "node": self._observer.description(port[0]),
            }
            self._events.append(orjson.dumps(event | fields))
            if falls := fields["counted"].get("link_downs"):
                self._falls[port] = self._falls.get(port, 0) + falls

    def _reports(self) -> Iterator[CollectorOutput]:
        fabric_map = self._map
        falls, self._falls = self._falls, {}
        if falls:
            # A link that fell and stayed down is reported as down first, and so is no flap.
            ends = {end for port in falls for end in (port, fabric_map.cables.get(port, port))}
            exits = [end for end in ends if end in fabric_map.exits(end[0])]
            survey = Discovery(fabric_map, self._keys, thorough=True)
            run_exchange(survey.read(exits), self._transport)
        if fabric_map.changed:
            yield self._observer.take(now_ms())
        if falls:
            yield RawObservation(now_ms(), falls=falls)
        if self._events:
            events, self._events = self._events, []
            yield CounterEvents(events)
