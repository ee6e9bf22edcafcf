"""The protocol logic, on the fake transport."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.fabric.live.discovery import Discovery, discover
from pipeline.fabric.live.fabric_map import FabricMap
from pipeline.fabric.live.mads import run_exchange
from pipeline.fabric.live.mkeys import MKeys, load_keys
from pipeline.fabric.live.watcher import StateChangePoller
from pipeline.fabric.settings import Collector
from streams.errors import BadConfig, Unreachable
from testbed.cabling import fat_tree, two_level
from tests.discovery.fake import SPEEDS, FakeFabric

NO_KEYS = MKeys()


def charted(fake, keys=NO_KEYS, max_hops=63):
    fabric_map = FabricMap(max_hops)
    run_exchange(discover(fabric_map, keys), fake)
    return fabric_map


def names(fabric_map):
    return {device.description for device in fabric_map.devices.values()}


def believed(fabric_map):
    """The cables that the chart knows to work, from each node that can be asked."""
    name = {guid: device.description for guid, device in fabric_map.devices.items()}
    return {
        (name[port[0]], port[1]): (name[far[0]], far[1])
        for guid in fabric_map.routes()
        for port, far in fabric_map.working(guid)
    }


def truth(fake):
    cables, queue = {}, [next(iter(fake.cabling.guids))]
    for name in queue:
        for port, far in fake.cabling.cables[name].items():
            if far[0] not in fake.silent:
                cables[name, port] = far
                if fake.cabling.is_switch(far[0]) and far[0] not in queue:
                    queue.append(far[0])
    return cables


def test_a_discovery_asks_about_each_cable_from_one_end_only():
    fake = FakeFabric(fat_tree(40))
    fabric_map = charted(fake)
    assert believed(fabric_map) == truth(fake)
    cables, ports = len(fabric_map.cables) // 2, sum(fake.cabling.ports.values())
    assert fake.asked <= ports + 3 * len(fabric_map.devices) + 1
    assert cables == 40 + 3 * 18 + 18 * 18


@pytest.mark.parametrize("speed", SPEEDS)
def test_every_speed_is_told_apart(speed):
    fake = FakeFabric(two_level())
    fake.speed, fake.reserved_bits = speed, 1
    assert set(charted(fake).rates.values()) == {(4, speed)}


def test_discovery_stops_at_max_hops_without_calling_the_rest_silent():
    fabric_map = charted(FakeFabric(two_level()), max_hops=2)
    assert names(fabric_map) == {"n01 HCA-1", "leaf1", "n02 HCA-1", "spine1", "spine2"}
    assert not fabric_map.silent


def test_silence_takes_nothing_off_the_chart_and_costs_few_time_outs():
    fake = FakeFabric(two_level(hosts_per_leaf=20))
    fabric_map = charted(fake)
    cables, hints = dict(fabric_map.cables), StateChangePoller(fabric_map)
    fake.silent = {"spine1"}
    run_exchange(hints.poll(NO_KEYS), fake)
    assert fabric_map.cables == cables
    assert believed(fabric_map) == truth(fake)
    assert fake.timeouts <= 5
    fake.timeouts = 0
    run_exchange(hints.poll(NO_KEYS), fake)
    assert fake.timeouts == 0


def test_a_quiet_poll_costs_one_question_a_switch():
    fake = FakeFabric(fat_tree(40))
    fabric_map = charted(fake)
    fake.asked, fabric_map.changed = 0, set()
    run_exchange(StateChangePoller(fabric_map).poll(NO_KEYS), fake)
    assert fake.asked == (3 + 18 + 18) + 2
    assert not fabric_map.changed


def test_a_change_under_a_hint_that_nobody_clears_is_found():
    fake = FakeFabric(two_level())
    fake.hinted = {"leaf2"}
    fabric_map = charted(fake)
    hints = StateChangePoller(fabric_map)
    run_exchange(hints.poll(NO_KEYS), fake)
    fake.unplug("leaf2", 1)
    run_exchange(hints.revisit(NO_KEYS), fake)
    assert believed(fabric_map) == truth(fake)


def test_a_sweep_never_takes_one_switch_for_another_after_an_unseen_swap():
    fake = FakeFabric(two_level(spines=1))
    fabric_map = charted(fake)
    fake.unplug("leaf3", 1)
    second, third = fake.unplug("spine1", 2), fake.unplug("spine1", 3)
    fake.plug(("spine1", 2), third)
    fake.plug(("spine1", 3), second)
    ports = [port for guid in fabric_map.routes() for port in fabric_map.exits(guid)]
    run_exchange(Discovery(fabric_map, NO_KEYS, thorough=False).read(ports), fake)
    assert believed(fabric_map) == truth(fake)


@settings(max_examples=150)
@given(st.randoms(use_true_random=False))
def test_polling_alone_keeps_the_chart_true_through_any_recabling(random):
    fake = FakeFabric(cabling := two_level(leaves=4, spines=3))
    fabric_map = charted(fake)
    hints = StateChangePoller(fabric_map)
    ports = [(name, n + 1) for name, count in cabling.ports.items() for n in range(count)]
    switches = list(filter(cabling.is_switch, cabling.guids))
    for _ in range(5):
        for _ in range(random.randint(1, 4)):
            used = [port for port in ports if port[1] in cabling.cables[port[0]]]
            free = [port for port in ports if port not in used]
            action = random.choice(["unplug", "plug", "silence"])
            if action == "unplug":
                fake.unplug(*random.choice(used))
            elif action == "plug" and (ends := [port for port in free if port[0] in switches]):
                one = random.choice(ends)
                fake.plug(one, random.choice([port for port in free if port != one]))
            else:
                fake.silent ^= {random.choice(switches)}
        for _ in range(8):
            run_exchange(hints.poll(NO_KEYS), fake)
            run_exchange(hints.revisit(NO_KEYS), fake)
            fake.hinted.clear()
        assert believed(fabric_map) == truth(fake)


def test_a_subnet_wide_m_key_is_sent_and_its_absence_is_explained():
    fake = FakeFabric(two_level())
    fake.keys = dict.fromkeys(fake.cabling.guids, 0xFEED)
    with pytest.raises(Unreachable, match="set m_key or guid2mkey"):
        charted(fake)
    assert believed(charted(fake, load_keys(Collector(m_key="0xfeed"), []))) == truth(fake)


def test_per_port_keys_come_from_opensms_files_and_no_wrong_one_is_tried(tmp_path):
    fake = FakeFabric(cabling := two_level())
    fake.keys = {name: 0xABC000 + number for number, name in enumerate(cabling.guids)}
    guids = {name: guid + (not cabling.is_switch(name)) for name, guid in cabling.guids.items()}
    keys = [f"{guids[name]:#018x} {key:#018x}\n\n" for name, key in fake.keys.items()]
    neighbours = [
        f"{guids[name]:#018x}:{port} {guids[far]:#018x}:{far_port}\n\n"
        for name in guids
        for port, (far, far_port) in cabling.cables[name].items()
    ]
    (tmp_path / "guid2mkey").write_text("".join(keys))
    (tmp_path / "neighbors").write_text("".join(neighbours))
    fabric_map = charted(
        fake, load_keys(Collector(guid2mkey=tmp_path / "guid2mkey"), [guids["n01 HCA-1"]])
    )
    assert believed(fabric_map) == truth(fake)
    assert fake.wrong_keys == 0


def test_a_bad_line_of_keys_is_named_but_not_quoted(tmp_path):
    (path := tmp_path / "guid2mkey").write_text("0x1 0x2\n0x3 = 0x5ec4e7\n")
    with pytest.raises(BadConfig, match="guid2mkey:2: expected") as refusal:
        load_keys(Collector(guid2mkey=path), [])
    assert "5ec4e7" not in str(refusal.value)
