"""The cores and memory that Slurm keeps from jobs, which no column of `sinfo` shows."""

import logging
import posixpath
import re
from collections.abc import Awaitable, Callable, Sequence

from pipeline.ranking.events import HostListing, HostReport
from pipeline.ranking.formats.reports import ParsedReport
from pipeline.ranking.settings import Slurm
from streams.errors import BadInput, Unreachable

logger = logging.getLogger(__name__)


def scontrol_command(slurm: Slurm) -> list[str]:
    """As `sinfo` is run, with those of its options that choose a cluster."""
    if slurm.scontrol:
        return slurm.scontrol
    for at, word in reversed(list(enumerate(slurm.sinfo))):
        if posixpath.basename(word) == "sinfo":
            options = " ".join(slurm.sinfo[at + 1 :])
            clusters = re.findall(r"(?<!\S)(?:-M ?|--clusters?[= ])(\S+)", options)
            program = word.removesuffix("sinfo") + "scontrol"
            return [*slurm.sinfo[:at], program, *(f"--clusters={name}" for name in clusters)]
    return []


class UsableSizes:
    """Cuts sinfo's hosts down to what scontrol last said that jobs can have of them."""

    def __init__(self, source: str, ask: Callable[[], Awaitable[list[ParsedReport]]]) -> None:
        self._source = source
        self._ask = ask
        self._nodes: dict[str, HostReport] = {}
        self._failing = False

    async def applied(self, reports: Sequence[ParsedReport]) -> list[ParsedReport]:
        try:
            lists = [report for report in await self._ask() if isinstance(report, HostListing)]
        except (BadInput, Unreachable) as error:
            if not self._failing:
                advice = "cannot learn what Slurm reserves; set ranking.slurm.scontrol"
                logger.warning("%s: %s: %s", self._source, advice, error)
            self._failing = True
        else:
            self._nodes = {host.name: host for listing in lists for host in listing.hosts}
            self._failing = False
        return [
            report.model_copy(update={"hosts": list(map(self._usable, report.hosts))})
            if isinstance(report, HostListing)
            else report
            for report in reports
        ]

    def _usable(self, host: HostReport) -> HostReport:
        node = self._nodes.get(host.name, host)
        return host.model_copy(update={"cpus": node.cpus, "ram_bytes": node.ram_bytes})
