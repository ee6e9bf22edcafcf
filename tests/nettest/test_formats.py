import asyncio
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from pipeline.app.wiring import formats
from pipeline.ingest.reading import take_in
from pipeline.ingest.uploads import Upload
from pipeline.nettest.events import SAMPLES
from pipeline.nettest.h2o_document import h2o_document
from pipeline.site.clusters import SiteConfig
from testbed.sites import public_data

# These printouts are synthetic.
OSU = """# OSU MPI Latency Test v7.3
# Datatype: MPI_CHAR.
# Size       Avg Latency(us)
8                       1.25
16                     12.75
"""
PERFTEST = """                    Send Latency Test
 #bytes        #iterations       t_avg[usec]    tps average
Conflicting CPU frequency values detected: 1200.0 != 2400.0. CPU Frequency is not max.
 64            1000000            2.50           200000.00
"""
NCCL = """# nThread 1 nGpus 2 minBytes 8 maxBytes 8 step: 2(factor)
#   size  count  type  redop  root   time  algbw  busbw #wrong   time  algbw  busbw #wrong
 1000000 250000 float    sum    -1  100.0  10.00  15.00      0  125.0   8.00  12.00      0
"""
IMB = """#    Intel(R) MPI Benchmarks 2021.11, MPI-1 part
# Benchmarking PingPong
# #processes = 2
       #bytes #repetitions      t[usec]   Mbytes/sec
            0         1000         1.00         0.00
         1024         1000         2.00       512.00
"""
PERFTEST_JSON = """{
test_info: {
test: RDMA_Write_BW_Test,
Device: "mlx5_0",
TX_depth : 128,
},
results: {
MsgSize: 1048576,
n_iterations: 5000,
BW_peak: 11010.00,
BW_average: 11000.00,
MsgRate: 0.011000,
},
}
"""
IPERF3_TEXT = """Connecting to host n2, port 5201
[  5] local 192.0.2.1 port 40000 connected to 192.0.2.2 port 5201
[ ID] Interval           Transfer     Bitrate         Retr  Cwnd
[  5]   0.00-1.00   sec   600 MBytes  5.03 Gbits/sec    0   1.25 MBytes
- - - - - - - - - - - - - - - - - - - - - - - - -
[ ID] Interval           Transfer     Bitrate         Retr
[  5]   0.00-10.00  sec  4.77 GBytes  4.10 Gbits/sec    0             sender
[  5]   0.00-10.00  sec  4.66 GBytes  4.00 Gbits/sec                  receiver

iperf Done.
"""
H2O = json.dumps(
    {
        "microseconds": [[20.0, 400.0]],
        "bandwidths": [[6.4e6, 3.2e5]],
        "nodes": ["n1.example/192.0.2.1:54321", "/192.0.2.2:54321"],
    }
)


def read(content):
    """The samples in a file, and the reasons for what was rejected."""
    data = content.encode() if isinstance(content, str) else content
    upload, letters = Upload("file", io.BytesIO(data), SiteConfig(), None), []

    async def samples():
        batches = take_in(upload, formats(), None, letters.append)
        return [SAMPLES.decode(v) async for p in batches if p.topic is SAMPLES for v in p.values]

    return asyncio.run(samples()), [f"{letter.origin}: {letter.reason}" for letter in letters]


def read_public(path):
    samples, reasons = read(public_data(f"nettest/{path}").read_bytes())
    assert not reasons
    return samples


SUPERBENCH = "perftest/superbench_ib_write_bw_"
ALASKA = "osu/alaska_ib-gcc9-openmpi4-ucx_osu_"


@pytest.mark.parametrize(
    ("path", "count", "test", "size", "rtt_us", "bandwidth"),
    [
        (f"{ALASKA}latency.out", 24, "pingpong", 1024, 4.08, 1024 / 2.04e-6),
        (f"{ALASKA}bw.out", 23, "stream", 2**20, None, 12171.87e6),
        (f"{ALASKA}bibw.out", 23, "stream_both_ways", 2**20, None, 20930.11e6),
        (f"{ALASKA}allreduce.out", 19, "allreduce", 4, 5.47, None),
        ("osu/cscs_osu_bw_v7.5.txt", 23, "stream", 2**22, None, 23982.18e6),
        ("osu/cscs_osu_alltoall_v7.5.txt", 21, "alltoall", 2**20, 519.85, None),
        ("osu/pkb_latency.txt", 2, "pingpong", 8, 50.06, 8 / 25.03e-6),
        ("perftest/aks_ib_read_lat.txt", 1, "read_lat", 2, 5.49, 2 / 5.49e-6),
        ("perftest/aks_ib_read_bw_gbit.txt", 23, "read_bw", 8192, None, 116.65e9 / 8),
        ("perftest/aks_ib_write_bw_gbit.txt", 23, "write_bw", 2**23, None, 196.55e9 / 8),
        (f"{SUPERBENCH}8M_size.log", 2, "write_bw", 2**23, None, 24056.72 * 2**20),
        (f"{SUPERBENCH}all_sizes.log", 24, "write_bw", 32, None, 82.82 * 2**20),
        ("nccl/cscs_allreduce_fast.txt", 25, "allreduce", 2**27, 1916.4, 70.04e9),
        ("nccl/superbench_broadcast.log", 34, "collective", 2**33, 36896, 232.81e9),
        ("iperf3/local_tcp.json", 1, "stream", 2**20, None, 9402419041.7 / 8),
        ("iperf3/local_udp.json", 1, "stream", 32768, None, 10218098.2 / 8),
        ("iperf3/local_reverse_P2.json", 1, "stream_x2", 2**17, None, 201300825.5 / 8),
        ("iperf3/local_bidir.json", 2, "stream_both_ways", 2**17, None, 100314602.4 / 8),
    ],
)
def test_real_results_come_out_in_one_set_of_units(path, count, test, size, rtt_us, bandwidth):
    samples = read_public(path)
    sample = next(sample for sample in samples if sample.size_bytes == size)
    assert (len(samples), sample.test) == (count, test)
    assert sample.rtt_us == (rtt_us and approx(rtt_us))
    assert sample.bandwidth_bytes_per_s == (bandwidth and approx(bandwidth, rel=1e-4))


@pytest.mark.parametrize("name", ["cscs_allreduce_slow.txt", "superbench_allreduce.log"])
def test_nccl_bus_bandwidth_follows_from_the_ranks_in_each_layout(name):
    last = read_public(f"nccl/{name}")[-1]
    assert last.participants == 8
    assert last.bus_bandwidth_bytes_per_s == approx(last.bandwidth_bytes_per_s * 14 / 8, rel=2e-3)


def test_a_reversed_iperf3_run_goes_from_the_server_and_a_limited_one_is_marked():
    (sample,) = read_public("iperf3/local_reverse_P2.json")
    assert (sample.source, sample.target) == ("127.0.0.1:20084", "127.0.0.1")
    assert (sample.at_ms, sample.throttled) == (1_798_879_895_000, True)


def test_a_refused_iperf3_run_is_an_error_and_no_measurement():
    samples, (reason,) = read(public_data("nettest/iperf3/local_refused.json").read_bytes())
    assert not samples
    assert "Connection refused" in reason


def test_iperf3_runs_appended_to_one_file_survive_a_cut_in_the_last():
    run = public_data("nettest/iperf3/local_tcp.json").read_text()
    samples, (reason,) = read(run + run + run[:500])
    assert len(samples) == 2
    assert "cut short" in reason


def test_an_h2o_reply_gives_each_pair_and_the_collective():
    samples = read_public("h2o/networktest_3node_origin0_call40.json")
    found = {(one.source, one.target, one.size_bytes): one for one in samples}
    assert len(found) == 12
    assert found["127.0.0.1:55321", "127.0.0.1:55323", 1].rtt_us == approx(1258.9532)
    collective = found["127.0.0.1:55321", None, 2**20]
    assert (collective.rtt_us, collective.participants) == (approx(47173.8038), 3)
    assert collective.bandwidth_bytes_per_s == approx(2 * 3 * 2**20 / 47173.8038e-6)


def test_an_h2o_reply_without_its_table_still_has_sizes_and_names():
    samples, _ = read(H2O)
    assert [(one.source, one.target, one.size_bytes) for one in samples] == [
        (None, "n1.example:54321", 64),
        (None, "192.0.2.2:54321", 64),
    ]


@pytest.mark.parametrize("name", ["0_call40", "0_call01", "1_call01", "2_call01"])
def test_writing_an_h2o_reply_again_gives_the_document_that_h2o_wrote(name):
    path = f"h2o/networktest_3node_origin{name}.json"
    rows = [sample.model_dump() | {"at_ms": 0} for sample in read_public(path)]
    original = public_data(f"nettest/{path}").read_text().replace("localhost/", "")
    assert h2o_document(rows) == json.loads(original)


def test_an_h2o_node_without_a_time_is_a_failed_sample():
    samples, _ = read(H2O.replace("400.0", '"NaN"'))
    assert [(one.rtt_us, bool(one.error)) for one in samples] == [(20, False), (None, True)]


def test_a_send_latency_is_one_way_in_the_duration_layout_too():
    (sample,), _ = read(PERFTEST)
    assert (sample.test, sample.rtt_us) == ("send_lat", 5)


def test_a_latency_table_without_its_title_is_ambiguous():
    samples, (reason,) = read(PERFTEST.partition("\n")[2])
    assert not samples
    assert reason.startswith("file:3: no title says whether this latency is one way")


def test_nccl_reads_a_blank_redop_and_the_old_milliseconds():
    old = "# bytes N type op time algbw busbw res\n1000000 1000 char sum 0.100 10.00 15.00 0e+00\n"
    for text in (NCCL, NCCL.replace("sum", "   "), old):
        (sample,), _ = read(text)
        assert (sample.rtt_us, sample.bus_bandwidth_bytes_per_s) == (100, 15e9)


def test_a_hosts_line_names_the_endpoints_of_what_follows():
    samples, _ = read(f"# hosts: n1 n2\n{OSU}# hosts: n1,n3\n{OSU}")
    assert [(one.source, one.target) for one in samples] == [("n1", "n2")] * 2 + [("n1", "n3")] * 2


@pytest.mark.parametrize(
    ("listed", "ends"),
    [
        ("n[1-2]", ("n1", "n2")),
        ("n1 n3 n4", ("n[1,3-4]", None)),
        ("2 of rack A", (None, None)),
    ],
)
def test_any_later_hosts_line_ends_the_earlier_one(listed, ends):
    samples, reasons = read(f"# hosts: n8 n9\n{OSU}# hosts: {listed}\n{OSU}")
    assert ((samples[-1].source, samples[-1].target), reasons) == (ends, [])


def figures(text):
    samples, reasons = read(text)
    return [one.model_dump(exclude={"document"}) for one in samples], reasons


PRINTOUTS = [OSU, PERFTEST, NCCL, IMB, PERFTEST_JSON, IPERF3_TEXT]
CHATTER = [
    "# size matters, so we ran ib_read_lat and alltoall_perf too",
    "# rank 3 was slow",
    "[ops@n1 ~]$ for h in n{1..4}; do echo ${h}; done",
    "3 more processes have sent help message",
    "n1:77:78 [0] NCCL INFO Channel 00/02 : 0 1",
]


@given(st.lists(st.sampled_from(PRINTOUTS), min_size=2, max_size=5), st.sampled_from(CHATTER))
def test_runs_of_any_tools_in_one_file_read_as_they_do_alone(runs, chatter):
    alone = [sample for run in runs for sample in figures(run)[0]]
    found, reasons = figures(f"{chatter.replace('alltoall_perf', '')}\n".join(runs))
    assert (sorted(found, key=str), reasons) == (sorted(alone, key=str), [])


@pytest.mark.parametrize("text", PRINTOUTS)
@pytest.mark.parametrize("chatter", CHATTER)
def test_a_comment_or_prompt_before_the_last_line_changes_nothing(text, chatter):
    *lines, last = text.splitlines(keepends=True)
    assert figures("".join([*lines, chatter, "\n", last])) == figures(text)


def test_braces_in_a_prompt_between_documents_cost_nothing():
    samples, reasons = read(f"{H2O}\n{CHATTER[2]}\n{H2O}\n")
    assert (len(samples), reasons) == (4, [])


def test_the_command_after_a_prompt_names_the_test():
    (sample,), _ = read(f"$ mpirun ./all_gather_perf -b 8\n{NCCL}")
    assert sample.test == "allgather"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OSU, "MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD"),
        (OSU, "DATA VALIDATION ERROR: osu_latency exited with status 1 on message size 32."),
        (PERFTEST, " Completion with error at client"),
        (NCCL, "n1: Test NCCL failure common.cu:961 'unhandled system error'"),
    ],
)
def test_a_run_that_fails_is_reported_once_and_keeps_its_earlier_rows(text, message):
    samples, (reason,) = figures(f"{text}{message}\n{message}\n")
    assert samples == figures(text)[0]
    assert reason.endswith(f"the run failed: {message.strip()}")


def test_a_bad_row_is_named_by_its_line_and_the_rest_go_on():
    samples, reasons = read(OSU.replace("1.25", "1,25"))
    assert [sample.rtt_us for sample in samples] == [25.5]
    assert reasons == ["file:4: '1,25' is not a number"]


@pytest.mark.parametrize("text", [OSU, PERFTEST, NCCL, H2O, IMB, PERFTEST_JSON, IPERF3_TEXT])
def test_other_ways_of_saving_a_file_give_the_very_same_samples(text):
    clean, _ = read(text)
    labelled = "".join(f"0: {line}" for line in text.splitlines(keepends=True))
    variants = [
        text.replace("\n", "\r\n"),
        f"\ufeff{text}",
        f"Monday's run\n\n{text}",
        text.strip(),
        text.replace("  ", " \N{NO-BREAK SPACE}"),
    ]
    for variant in [
        *variants,
        labelled,
        text.replace("\n", "\x1b[0m\n"),
        text.replace("\n", "\n\n"),
    ]:
        assert read(variant) == (clean, [])


@pytest.mark.parametrize("text", [OSU, PERFTEST, NCCL, IMB, PERFTEST_JSON, IPERF3_TEXT])
def test_a_file_cut_anywhere_never_gives_a_wrong_value(text):
    def values(content):
        return [one.model_dump(exclude={"document"}) for one in read(content)[0]]

    whole = values(text)
    for length in range(len(text) - 100, len(text)):
        assert (part := values(text[:length])) == whole[: len(part)]


@given(
    st.sampled_from([OSU, PERFTEST, NCCL, H2O, IMB, PERFTEST_JSON, IPERF3_TEXT]),
    st.integers(0, 300),
    st.integers(0, 8),
    st.sampled_from(["", " ", "\n", "\0", "0", "9" * 400, "1e999", "nan", "²", "[", "null", "#"]),
)
def test_a_damaged_file_gives_samples_or_a_reason(text, at, length, filling):
    samples, reasons = read(text[:at] + filling + text[at + length :])
    assert samples or reasons


def test_a_fault_just_before_a_documents_end_is_named_by_its_line():
    samples, (reason,) = read(H2O + "\n" + H2O.removesuffix("}") + ",\n}\n")
    assert samples
    assert "not JSON" in reason
