"""The nettest formats, in the order in which they are tried."""

from pipeline.ingest.uploads import Format
from pipeline.nettest.formats.h2o import H2O
from pipeline.nettest.formats.imb import ImbTable
from pipeline.nettest.formats.iperf3 import IPERF3
from pipeline.nettest.formats.iperf3_text import Iperf3Text
from pipeline.nettest.formats.nccl import NcclTable
from pipeline.nettest.formats.osu import OsuTable
from pipeline.nettest.formats.perftest import PerftestJson, PerftestTable
from pipeline.nettest.formats.printouts import printed_formats

FORMATS: tuple[Format, ...] = (
    H2O,
    IPERF3,
    *printed_formats(OsuTable, ImbTable, PerftestTable, PerftestJson, NcclTable, Iperf3Text),
)
