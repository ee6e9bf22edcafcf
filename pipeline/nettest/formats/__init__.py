"""The nettest formats, in the order in which they are tried."""

from pipeline.ingest.uploads import Format
from pipeline.nettest.formats.h2o import H2O
from pipeline.nettest.formats.iperf3 import IPERF3
from pipeline.nettest.formats.nccl import NCCL
from pipeline.nettest.formats.osu import OSU
from pipeline.nettest.formats.perftest import PERFTEST

FORMATS: tuple[Format, ...] = (H2O, IPERF3, OSU, PERFTEST, NCCL)
