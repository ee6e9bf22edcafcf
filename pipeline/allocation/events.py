"""Allocation requests."""

from typing import Annotated

from pydantic import AfterValidator

from pipeline.site.events import Action, InstanceCount, InstanceGpus, Padding, Policy
from pipeline.site.fields import Cores, Duration, Size
from pipeline.site.hostlists import count_hosts, expand_hosts
from streams.topic import Event, Name, Text, Topic

MAX_DATA_HOSTS = 1000


def _printable(text: str) -> str:
    if not text.isprintable() or text != text.strip():
        raise ValueError("must hold no control character, and no space at either end")
    return text


def _few_hosts(hostlist: str) -> str:
    if not 0 < count_hosts(hostlist) <= MAX_DATA_HOSTS or not expand_hosts(hostlist):
        raise ValueError(f"must name from 1 to {MAX_DATA_HOSTS:,} hosts")
    return hostlist


Label = Annotated[Name, AfterValidator(_printable)]
"""A name that goes into a job's options, where a line end would start another command."""
DataHosts = Annotated[Text, AfterValidator(_few_hosts)]


class Request(Event):
    """Only `id` is required. A resize changes the amounts that it gives, and keeps the rest."""

    id: Label
    action: Action | None = None
    """By default, allocate."""
    count: InstanceCount | None = None
    """How many task instances; by default one. All are placed, or none."""
    cpu: Cores | None = None
    """Cores for each instance; by default one."""
    ram_bytes: Size | None = None
    disk_bytes: Size | None = None
    gpus: InstanceGpus | None = None
    padding: Padding | None = None
    """A share of CPU, RAM and disk to book on top: 0.1 is a tenth."""
    wall_s: Duration | None = None
    """The run time, from which its cost follows."""
    lease_s: Duration | None = None
    """It expires this long after it is placed or renewed."""
    account: Label | None = None
    jdl: Text | None = None
    """The text of a JDL job, whose Requirements and Rank choose among the CEs."""
    policy: Policy | None = None
    near: DataHosts | None = None
    """The hosts that hold its data, as a host list. It implies the data-locality policy."""
    data_bytes: Size | None = None
    """How much each instance fetches from them."""
    token: Name | None = None
    """Any text. It comes back in `answers`, so that a client knows its own answer."""


REQUESTS = Topic[Request](
    "allocation.requests", Request, ("id",), "Requests to allocate, renew, resize or release."
)
