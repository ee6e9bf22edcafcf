"""Poll each switch's PortStateChange bit, and survey those where something may have happened."""

from itertools import islice

from pipeline.fabric.live import mads
from pipeline.fabric.live.chart import Chart
from pipeline.fabric.live.mads import Talk, smp
from pipeline.fabric.live.mkeys import MKeys
from pipeline.fabric.live.survey import Survey, nearest

STUCK_PER_POLL = 16
MUTE_PER_POLL = 4


class Hints:
    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        self._raised: dict[int, None] = {}
        """The switches whose bit is set, the one that was surveyed longest ago first."""

    def poll(self, keys: MKeys) -> Talk[None]:
        """Survey a switch that is silent, or whose bit rose or fell.

        A set bit hides further changes, which is why its fall counts too.
        """
        chart = self._chart
        survey = Survey(chart, keys, thorough=True)
        unpolled = dict.fromkeys(filter(chart.is_switch, chart.routes()))
        if not chart.is_switch(chart.root[0]):
            yield from Survey(chart, keys, thorough=False).read([chart.root])
        while level := nearest(unpolled, chart.routes()):
            answers = yield [
                smp(route, chart.devices[guid].key, mads.SWITCH_INFO)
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
            yield from survey.read(port for guid in suspects for port in chart.exits(guid))

    def revisit(self, keys: MKeys) -> Talk[None]:
        """Take turns among what no hint can announce: bits that stay set, and mute ports."""
        chart, routes = self._chart, self._chart.routes()
        ports = list(islice((port for port in chart.mute if port[0] in routes), MUTE_PER_POLL))
        for port in ports:
            chart.put_mute(port)  # to the back of the queue, whatever comes of this turn
        for guid in list(islice(filter(routes.__contains__, self._raised), STUCK_PER_POLL)):
            self._raised[guid] = self._raised.pop(guid)
            ports += chart.exits(guid)
        yield from Survey(chart, keys, thorough=True).read(ports)
