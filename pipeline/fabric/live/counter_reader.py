"""Read port counters, and turn two readings into an event. Nothing is ever reset."""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from pipeline.fabric.counters.events import ERRORS, MAX_COUNT, MAX_INTERVAL_S
from pipeline.fabric.live import mads
from pipeline.fabric.live.fabric_map import FabricMap, PortId
from pipeline.fabric.live.mads import Exchange, pma

WORD_BYTES = 4
MAD_ON_WIRE_BYTES = 300
"""With its headers, rounded up."""

_CAPABILITIES = struct.Struct(">2xHI")
_NARROW = struct.Struct(">4x20sII8xI")
_NARROW_ERRORS = struct.Struct(">HBBHHHHBBxB2xH")
_WIDE_DATA = struct.Struct(">8xQQ")
_WIDE = struct.Struct(">8xQQ48x96sQ")
_WIDE_ERRORS = struct.Struct(">12Q")


def _narrow_errors(raw: bytes) -> tuple[int, ...]:
    *first, nibbles, vl15_drops = _NARROW_ERRORS.unpack(raw)
    return (*first, nibbles >> 4, nibbles & 0xF, vl15_drops)


class CounterLayout(NamedTuple):
    """Where a device keeps its counters, and the values at which they stick."""

    attributes: tuple[int, ...]
    errors: Callable[[bytes], tuple[int, ...]]
    most_words: int
    most_ticks: int
    most_errors: tuple[int, ...]


_MOST_32, _MOST_64 = 2**32 - 1, 2**64 - 1
NARROW = CounterLayout(
    (mads.PORT_COUNTERS,), _narrow_errors, _MOST_32, _MOST_32, _narrow_errors(b"\xff" * 20)
)
WIDE_DATA = NARROW._replace(
    attributes=(mads.PORT_COUNTERS, mads.PORT_COUNTERS_EXTENDED), most_words=_MOST_64
)
WIDE = CounterLayout(
    (mads.PORT_COUNTERS_EXTENDED,), _WIDE_ERRORS.unpack, _MOST_64, _MOST_64, (_MOST_64,) * 12
)


def _layout(class_port_info: bytes) -> CounterLayout:
    first, second = _CAPABILITIES.unpack_from(class_port_info)
    if not first & (1 << 9 | 1 << 10):
        return NARROW
    return WIDE if second >> 5 & 2 else WIDE_DATA


class CounterReading(NamedTuple):
    at_s: float
    asked: int
    sent: int
    received: int
    wait: int
    errors: bytes


class CounterReader:
    def __init__(self, fabric_map: FabricMap, quiet_bytes_per_s: int) -> None:
        self._map = fabric_map
        self._quiet_bytes_per_s = quiet_bytes_per_s
        self._layouts: dict[int, CounterLayout] = {}
        self._readings: dict[PortId, CounterReading] = {}
        self._active: set[PortId] = set()

    def read(self, ports: list[PortId]) -> Exchange[list[tuple[PortId, dict[str, Any]]]]:
        """Return the measured fields of an event for each of these ports that is not quiet."""
        devices, layouts = self._map.devices, self._layouts
        lids = {port: lid for port in ports if (lid := devices[port[0]].lid_of(port[1]))}
        unknown = {guid: lid for (guid, _), lid in lids.items() if guid not in layouts}
        answers = yield [pma(lid, mads.CLASS_PORT_INFO) for lid in unknown.values()]
        for guid, answer in zip(unknown, answers.data, strict=True):
            if answer is not None:
                layouts[guid] = _layout(answer) if answer else NARROW
        asked = [(port, layouts[port[0]]) for port in lids if port[0] in layouts]
        data, at_s, total = yield [
            pma(lids[port], attribute, port[1])
            for port, layout in asked
            for attribute in layout.attributes
        ]
        found = []
        end = 0
        for port, layout in asked:
            start, end = end, end + len(layout.attributes)
            if (first := data[start]) and (last := data[end - 1]):
                if layout is WIDE:
                    sent, received, errors, wait = _WIDE.unpack_from(first)
                else:
                    errors, sent, received, wait = _NARROW.unpack_from(first)
                    if layout is WIDE_DATA:
                        sent, received = _WIDE_DATA.unpack_from(last)
                new = CounterReading(at_s[end - 1], total, sent, received, wait, errors)
                if fields := self._take(port, layout, new, len(data)):
                    found.append((port, fields))
        return found

    def _take(
        self, port: PortId, layout: CounterLayout, new: CounterReading, slack: int
    ) -> dict[str, Any] | None:
        old = self._readings.get(port)
        self._readings[port] = new
        if old is None or not 0.001 <= (interval_s := new.at_s - old.at_s) <= MAX_INTERVAL_S:
            return _fields(layout, None, new) if any(layout.errors(new.errors)) else None
        own_bytes = (new.asked - old.asked + slack) * MAD_ON_WIRE_BYTES
        quiet_words = (self._quiet_bytes_per_s * interval_s + own_bytes) / WORD_BYTES
        if (
            new.errors != old.errors
            or not 0 <= new.sent - old.sent <= quiet_words
            or not 0 <= new.received - old.received <= quiet_words
            or old.sent < new.sent == layout.most_words
            or old.received < new.received == layout.most_words
        ):
            self._active.add(port)
        elif port in self._active:
            self._active.remove(port)  # one more event, so that its last rate is not a high one
        else:
            return None
        return _fields(layout, old, new)


def _fields(
    layout: CounterLayout, old: CounterReading | None, new: CounterReading
) -> dict[str, Any]:
    was = old or new
    counters = [
        ("sent_bytes", was.sent, new.sent, layout.most_words, WORD_BYTES),
        ("received_bytes", was.received, new.received, layout.most_words, WORD_BYTES),
        ("wait_ticks", was.wait, new.wait, layout.most_ticks, 1),
    ]
    if any(new.errors) or was.errors != new.errors:
        errors = layout.errors(was.errors), layout.errors(new.errors), layout.most_errors
        counters += zip(ERRORS, *errors, [1] * len(ERRORS), strict=True)
    counted, totals, saturated, reset = {}, {}, [], []
    for name, before, now, most, unit in counters:
        if now < before:
            reset.append(name)
            before = 0
        if now == most:
            saturated.append(name)
        if now:
            total, rise = now * unit, (now - before) * unit
            if total > MAX_COUNT:
                total, rise = MAX_COUNT, min(rise, MAX_COUNT)
            totals[name] = total
            if rise:
                counted[name] = rise
    interval_s = send_rate = receive_rate = None
    if old:
        interval_s, unknown = new.at_s - old.at_s, saturated + reset
        if "sent_bytes" not in unknown:
            send_rate = round(counted.get("sent_bytes", 0) / interval_s)
        if "received_bytes" not in unknown:
            receive_rate = round(counted.get("received_bytes", 0) / interval_s)
    return {
        "interval_s": interval_s and round(interval_s * 1000) / 1000,
        "send_bytes_per_s": send_rate,
        "receive_bytes_per_s": receive_rate,
        "counted": counted,
        "totals": totals,
        "saturated": saturated,
        "reset": reset,
    }
