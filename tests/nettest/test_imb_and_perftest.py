"""The Intel MPI Benchmarks, and perftest's JSON and addresses. The outputs are synthetic."""

import json
import re

import pytest
from pytest import approx

from tests.nettest.test_formats import IMB, OSU, PERFTEST, PERFTEST_JSON, read

COLLECTIVES = """# Benchmarking Allreduce
# #processes = 4
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
            8         1000         1.00         3.00         2.00
      4194304 time-out.; Time limit (secs_per_sample * msg_sizes_list_len) is over
# Benchmarking Barrier
# #processes = 2
 #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
         1000         1.50         1.50         1.50
# Benchmarking Uniband
# #processes = 2
       #bytes #repetitions   Mbytes/sec      Msg/sec
            0         1000         0.00      6000000
            8         1000        48.00      6000000"""
PINNING = "".join(
    f"[0] MPI startup(): {rank}       300{rank}     {host}         {{0,1}}\n"
    for rank, host in enumerate(["n1", "n2", "n3", "n4"])
)


def test_each_imb_table_has_its_own_test_ranks_and_hosts():
    samples, reasons = read(PINNING + IMB + COLLECTIVES)
    assert not reasons
    assert [
        (
            s.test,
            s.source,
            s.target,
            s.participants,
            s.size_bytes,
            s.rtt_us,
            s.bandwidth_bytes_per_s,
        )
        for s in samples
    ] == [
        ("pingpong", "n1", "n2", None, 0, 2, None),
        ("pingpong", "n1", "n2", None, 1024, 4, 512e6),
        ("allreduce", "n[1-4]", None, 4, 8, 2, None),
        ("barrier", "n1", "n2", 2, None, 1.5, None),
        ("stream", "n1", "n2", 2, 8, None, 48e6),
    ]


def test_intel_mpis_pinning_names_the_hosts_of_one_osu_run():
    samples, _ = read("".join(PINNING.splitlines(keepends=True)[:2]) + OSU + OSU)
    assert [one.target for one in samples] == ["n2", "n2", None, None]


def test_an_old_imb_counts_its_mbytes_in_powers_of_two():
    samples, _ = read(IMB.replace("2021.11", "4.1") + COLLECTIVES)
    assert samples[-1].bandwidth_bytes_per_s == 48 * 2**20


@pytest.mark.parametrize(
    "row", ["8 10 1.00 8.00 0.25", "1: Error PingPong,size = 8,sample #0\n8 10 1.00 8.00 0.00"]
)
def test_an_imb_row_that_failed_its_check_is_rejected(row):
    table = f"#bytes #repetitions t[usec] Mbytes/sec defects\n{row}\n16 10 1.00 16.00 0.00\n"
    samples, (reason,) = read(f"# Benchmarking PingPong\n{table}")
    assert [one.size_bytes for one in samples] == [16]
    assert "wrong values" in reason


def valid(text):
    quoted = re.sub(r"(?m)^([\w.]+) ?: ([A-Z]\w+)", r'\1: "\2"', text)
    return json.loads(re.sub(r",\n\}", "}", re.sub(r"(?m)^([\w.]+) ?:", r'"\1":', quoted)))


def test_perftests_json_reads_alike_whether_it_is_valid_or_not():
    (sample,), _ = clean = read(PERFTEST_JSON)
    assert (sample.test, sample.size_bytes) == ("write_bw", 2**20)
    assert sample.bandwidth_bytes_per_s == 11000 * 2**20
    for options in ({}, {"indent": 2}, {"sort_keys": True}):
        assert read(json.dumps(valid(PERFTEST_JSON), **options)) == clean
    assert read(PERFTEST_JSON.replace("},", "}")) == clean


def test_the_message_rate_tells_the_unit_of_perftests_json():
    (sample,), _ = read(PERFTEST_JSON.replace("11000.00", "92.27"))
    assert sample.bandwidth_bytes_per_s == approx(92.27e9 / 8)
    samples, (reason,) = read(PERFTEST_JSON.replace("MsgRate: 0.011000,\n", ""))
    assert not samples
    assert "MiB/s or in Gb/s" in reason


def test_a_latency_in_perftests_json_is_doubled_for_a_write_and_not_for_a_read():
    times = "t_typical: 2.00,\npercentile_99: 3.00,\npercentile_99.9: 9.00,\n"
    write = re.sub(r"BW_peak[^}]*", times, PERFTEST_JSON).replace("BW_Test", "Latency_Test")
    samples, _ = read(write + write.replace("Write", "Read"))
    assert [(one.test, one.rtt_us, one.rtt_p99_us) for one in samples] == [
        ("write_lat", 4, 6),
        ("read_lat", 2, 3),
    ]


def test_a_cut_perftest_document_does_not_cost_the_next():
    samples, (reason,) = read(PERFTEST_JSON.partition("000.00")[0] + "\n" + PERFTEST_JSON)
    assert (samples, "cut short" in reason) == (read(PERFTEST_JSON)[0], True)


def test_roce_addresses_name_the_client_and_the_server_from_either_end():
    def with_gids(*hosts):
        gids = "".join(f" GID: {'00:' * 10}255:255:192:00:02:0{host}\n" for host in hosts)
        return PERFTEST.replace(" #bytes", gids + " #bytes")

    server = "* Waiting for client to connect... *\n" + with_gids(2, 1)
    samples, _ = read(server + with_gids(1, 2) + PERFTEST)
    pair = ("192.0.2.1", "192.0.2.2")
    assert [(one.source, one.target) for one in samples] == [pair, pair, (None, None)]


def test_perftests_figures_are_told_apart_without_their_tabs():
    header = "#bytes #iterations BW peak[MB/sec] BW average[MB/sec] MsgRate[Mpps]\n"
    (sample,), _ = read(f"{header}65536 5000 11010.00 11000.250.176004\n")
    assert sample.bandwidth_bytes_per_s == 11000.25 * 2**20


def test_a_service_level_column_does_not_shift_the_bandwidth():
    header = "#bytes #sl #iterations BW peak[MB/sec] BW average[MB/sec] MsgRate[Mpps]\n"
    (sample,), _ = read(f"{header}65536 1 5000 11010.00 11000.00 0.176000\n")
    assert sample.bandwidth_bytes_per_s == 11000 * 2**20
