"""Poll each switch's PortStateChange bit, and survey those where something may have happened."""

from itertools import islice

from pipeline.fabric.live import mads
from pipeline.fabric.live.chart import FabricMap
from pipeline.fabric.live.mads import Talk, smp
from pipeline.fabric.live.mkeys import MKeys
from pipeline.fabric.live.survey import Discovery, nearest

STUCK_PER_POLL = 16
MUTE_PER_POLL = 4


class StateChangePoller:
    def __init__(self, fabric_map: FabricMap) -> None:
        self._map = fabric_map
        self._raised: dict[int, None] = {}
        """The switches whose bit is set, the one that was surveyed longest ago first."""

    def poll(self, keys: MKeys) -> Talk[None]:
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

    def revisit(self, keys: MKeys) -> Talk[None]:
        """Take turns among what no hint can announce: bits that stay set, and mute ports."""
        fabric_map, routes = self._map, self._map.routes()
        ports = list(islice((port for port in fabric_map.mute if port[0] in routes), MUTE_PER_POLL))
        for port in ports:
            fabric_map.put_mute(port)  # to the back of the queue, whatever comes of this turn
        for guid in list(islice(filter(routes.__contains__, self._raised), STUCK_PER_POLL)):
            self._raised[guid] = self._raised.pop(guid)
            ports += fabric_map.exits(guid)
        yield from Discovery(fabric_map, keys, thorough=True).read(ports)
