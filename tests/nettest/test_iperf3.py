"""iperf3's text, JSON stream and older JSON. The outputs are synthetic."""

import json

import pytest
from pytest import approx

from tests.nettest.test_formats import IPERF3_TEXT, read

CLIENT, SERVER = "192.0.2.1", "192.0.2.2:5201"
CONNECTING = "Connecting to host 192.0.2.2, port 5201\n"
AS_CLIENT = "[  5] local 192.0.2.1 port 40000 connected to 192.0.2.2 port 5201\n"
AS_SERVER = """Server listening on 5201 (test #1)
Accepted connection from 192.0.2.1, port 39998
[  5] local 192.0.2.2 port 5201 connected to 192.0.2.1 port 40000
"""
SUMMARY = "- - - - - - - - - - - -\n[ ID] Interval           Transfer     Bitrate\n"
START = {
    "connected": [{"local_host": CLIENT, "local_port": 40000, "remote_host": "192.0.2.2"}],
    "timestamp": {"timesecs": 1_790_000_000},
    "connecting_to": {"host": "192.0.2.2", "port": 5201},
    "test_start": {"protocol": "TCP", "num_streams": 1, "blksize": 131072},
}


def total(stream, megabytes, side):
    return f"{stream}   0.00-10.00  sec  1.00 GBytes  {8 * megabytes} Mbits/sec    {side}\n"


def both_sides(stream, megabytes):
    return total(stream, megabytes + 1, "0   sender") + total(stream, megabytes, "receiver")


def ways(text):
    samples, reasons = read(text)
    assert not reasons
    return [(s.test, s.source, s.target, approx(s.bandwidth_bytes_per_s / 1e6)) for s in samples]


@pytest.mark.parametrize(
    ("opening", "totals", "expected"),
    [
        (CONNECTING + AS_CLIENT, both_sides("[  5]", 50), [("stream", CLIENT, SERVER, 50)]),
        (AS_CLIENT, both_sides("[  5]", 50), [("stream", CLIENT, SERVER, 50)]),
        (
            f"{CONNECTING}Reverse mode, remote host 192.0.2.2 is sending\n{AS_CLIENT}",
            both_sides("[  5]", 50),
            [("stream", SERVER, CLIENT, 50)],
        ),
        (
            CONNECTING + AS_CLIENT,
            both_sides("[  5]", 20) + both_sides("[  7]", 30) + both_sides("[SUM]", 50),
            [("stream_x2", CLIENT, SERVER, 50)],
        ),
        (
            CONNECTING + AS_CLIENT,
            both_sides("[  5][TX-C]", 50) + both_sides("[  7][RX-C]", 5),
            [("stream_both_ways", CLIENT, SERVER, 50), ("stream_both_ways", SERVER, CLIENT, 5)],
        ),
        (AS_SERVER, total("[  5]", 50, "receiver"), [("stream", CLIENT, SERVER, 50)]),
        (
            AS_SERVER,
            total("[  5]", 50, "0 sender") + total("[  5]", 0, "receiver").replace("1.00", "0.00"),
            [("stream", SERVER, CLIENT, 50)],
        ),
        (
            AS_SERVER,
            total("[  5][RX-S]", 50, "receiver") + total("[  8][TX-S]", 5, "0 sender"),
            [("stream_both_ways", CLIENT, SERVER, 50), ("stream_both_ways", SERVER, CLIENT, 5)],
        ),
        (
            CONNECTING + AS_CLIENT,
            total("[  5]", 100, "0.010 ms  250/1000 (25%)"),
            [("stream", CLIENT, SERVER, 75)],
        ),
    ],
)
def test_each_mode_gives_what_arrived_in_each_direction(opening, totals, expected):
    assert ways(2 * (opening + SUMMARY + totals)) == 2 * expected


@pytest.mark.parametrize(
    ("rate", "bytes_per_s"),
    [
        ("800 Kbits", 1e5),
        ("1.60 Tbits", 2e11),
        ("100 MBytes", 100 * 2**20),
        ("512 Bytes", 512),
        ("0.00 Tbits", 4.66 * 2**30 / 10),
    ],
)
def test_bits_count_in_thousands_and_bytes_in_1024s(rate, bytes_per_s):
    (sample,), _ = read(IPERF3_TEXT.replace("4.00 Gbits", rate))
    assert sample.bandwidth_bytes_per_s == approx(bytes_per_s)


def test_udp_blames_nobody_unless_it_is_known_to_be_unlimited():
    udp = IPERF3_TEXT.replace("   receiver", "0.002 ms  0/4 (0%)  receiver")
    settings = "Starting Test: protocol: UDP, 1 streams, 1448 byte blocks, omitting 0 seconds\n"
    verbose = "Time: Mon, 21 Sep 2026 14:13:20 GMT\n" + udp.replace("[ ID]", settings + "[ ID]", 1)
    limited = verbose.replace("Starting", "Target Bitrate: 1048576\nStarting")
    samples, _ = read(udp + verbose + limited)
    assert [(s.transport, s.throttled, s.size_bytes, s.at_ms) for s in samples] == [
        ("udp", True, None, None),
        ("udp", False, 1448, 1_790_000_000_000),
        ("udp", True, 1448, 1_790_000_000_000),
    ]


def test_the_servers_output_that_a_client_quotes_is_not_another_run():
    quoted = f"Server output:\n{AS_SERVER}{SUMMARY}{total('[  5]', 7, 'receiver')}iperf Done"
    assert ways(IPERF3_TEXT.replace("iperf Done", quoted)) == ways(IPERF3_TEXT)


STOPPED = "iperf3: the client has terminated\n"
SERVED = AS_SERVER + SUMMARY + total("[  5]", 1, "receiver")


@pytest.mark.parametrize(
    "failed",
    [
        "iperf3: error - unable to connect to server: Connection refused\n",
        CONNECTING + AS_CLIENT,
        IPERF3_TEXT.replace("4.66", "0.00").replace("4.00 G", "0.00 ").replace("iperf Done.", ""),
        IPERF3_TEXT.replace("iperf Done.", "iperf3: interrupt - the client has terminated"),
        SERVED + STOPPED,
        SERVED.replace("Accepted", STOPPED + "Accepted"),
    ],
)
def test_a_failed_run_is_rejected_and_its_neighbours_are_kept(failed):
    samples, reasons = read(IPERF3_TEXT + failed + IPERF3_TEXT)
    assert ([one.bandwidth_bytes_per_s for one in samples], len(reasons)) == ([5e8, 5e8], 1)


def test_stopping_an_idle_server_is_no_failure():
    stop = "Server listening on 5201\niperf3: interrupt - the server has terminated\n"
    assert ways(SERVED + stop) == ways(SERVED)


def sums(megabytes, names=("sum_sent", "sum_received")):
    return ",".join(f'"{name}": {{"bits_per_second": {8e6 * megabytes}}}' for name in names)


def document(end, start=START):
    return f'{{"start": {json.dumps(start)}, "end": {{{end}}}}}\n'


def event(name, data):
    return f'{{"event":"{name}","data":{data}}}\n'


@pytest.mark.parametrize("names", [("sum_sent", "sum_received"), ("sum",)])
def test_sums_that_come_twice_are_the_two_directions(names):
    text = document(
        f"{sums(50, names)},{sums(5, names)}", START | {"connected": START["connected"] * 2}
    )
    back = ("stream_both_ways", SERVER, CLIENT, 5)
    assert ways(text) == [("stream_both_ways", CLIENT, SERVER, 50), back]
    assert ways(json.dumps(json.loads(text))) == [back]


def test_a_client_is_not_credited_with_what_never_arrived():
    end = f"{sums(50, ['sum_sent'])},{sums(0, ['sum_received'])}"
    assert ways(document(end)) == [("stream", CLIENT, SERVER, 0)]


def test_a_stream_reads_like_the_document_and_its_failed_runs_are_rejected():
    start, end = event("start", json.dumps(START)), event("end", f"{{{sums(50)}}}")
    good = start + event("interval", "{}") + end
    assert read(good) == read(document(sums(50)))
    refused = event("error", '"unable to connect to server"') + event("end", "{}")
    stopped = start + event("error", '"interrupt"') + end
    samples, reasons = read(refused + good + start + stopped + good + start)
    assert len(samples) == 2
    assert [reason.split(":")[1] for reason in reasons] == ["1", "6", "7", "13"]
