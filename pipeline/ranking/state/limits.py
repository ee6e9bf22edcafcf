"""Refuse a report that would grow far beyond its own size once it is taken in."""

from collections.abc import Iterable, Mapping
from typing import Any

from pipeline.ranking.events import MAX_CELLS, CeEvent, CeState, HostListing, JobListing

MAX_QUEUES = 1000
MAX_ADS = 10_000
"""Of one CE: its sub-clusters times its views."""
MAX_JOB_HOSTS = 2_000_000
"""Of a cluster's running jobs, where a host counts once for each job on it."""
FEW_QUEUES = 8
_OWN_VALUES = 30
"""About how many values gridtide adds to an ad."""


class Oversized(Exception):
    """The message is the reason. Nothing has been changed."""


def check_size(event: CeEvent) -> None:
    if isinstance(event, CeState):
        _check_ce(event)
    elif isinstance(event, HostListing):
        _check_queues([event.queues, *(host.queues for host in event.hosts)])
        _check_kinds(event)
    elif isinstance(event, JobListing):
        _check_queues(names.split(",") for names in {job.queue or "" for job in event.jobs})


def _check_queues(lists: Iterable[Iterable[str]]) -> None:
    if len({name for names in lists for name in names}) > MAX_QUEUES:
        raise Oversized(f"it names more than {MAX_QUEUES:,} queues")


def _check_kinds(listing: HostListing) -> None:
    """Each kind of host gives an ad in each of its queues."""
    kinds = {
        host.model_dump_json(include={"cpus", "ram_bytes", "gpus", "disk_bytes", "attributes"})
        + repr(host.queues): len(host.queues) * (_OWN_VALUES + _values(host.attributes))
        for host in listing.hosts
        if len(host.queues) > FEW_QUEUES
    }
    if sum(kinds.values()) > MAX_CELLS:
        raise Oversized(f"its kinds of host and their queues give more than {MAX_CELLS:,} values")


def _check_ce(state: CeState) -> None:
    kinds, views = max(len(state.subclusters), 1), len(state.views) + 1
    if kinds * views == 1:
        return
    if kinds * views > MAX_ADS:
        raise Oversized(f"its sub-clusters and views give more than {MAX_ADS:,} combinations")
    own = _values(state.attributes) + len(state.vos or ()) // 10
    own += sum(1 + _values(storage) for storage in state.close_storage)
    others = views * sum(map(_values, state.subclusters)) + kinds * sum(map(_values, state.views))
    if kinds * views * own + others > MAX_CELLS:
        raise Oversized(f"its sub-clusters and views give more than {MAX_CELLS:,} values")


def _values(attributes: Mapping[str, Any]) -> int:
    """Ten strings of a list take about as long as any other value."""
    lists = (value for value in attributes.values() if isinstance(value, list))
    return len(attributes) + sum(1 if type(i) is str else 10 for one in lists for i in one) // 10
