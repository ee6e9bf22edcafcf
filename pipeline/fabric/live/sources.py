"""The live sources that the `fabric` section asks for."""

import socket
from functools import partial

from pipeline.fabric.settings import Collector, FabricSettings
from pipeline.site.aliases import fabric_of, short_name
from pipeline.site.clusters import SiteConfig
from streams.errors import BadConfig
from streams.sources.runner import Source


def live_fabric(site: SiteConfig, cluster: str | None, key: str) -> str:
    """The fabric that a live source is on. Among several, it must be told which."""
    if cluster is None and len({fabric_of(site, name) for name in site.clusters}) > 1:
        raise BadConfig(f"{key}: name the cluster, since the site has several fabrics")
    return fabric_of(site, cluster)


def collectors(settings: FabricSettings, site: SiteConfig) -> dict[str, Collector]:
    """By the name of their fabric."""
    found: dict[str, Collector] = {}
    for collector in settings.discovery:
        fabric = live_fabric(site, collector.cluster, "fabric.discovery.cluster")
        if found.setdefault(fabric, collector) is not collector:
            raise BadConfig(f"fabric.discovery: fabric {fabric} has two collectors")
    return found


def collector_of(
    settings: FabricSettings, site: SiteConfig, cluster: str | None
) -> tuple[str, Collector]:
    """A cluster's fabric, or the only one that has a collector; and that collector's settings."""
    configured = collectors(settings, site)
    if cluster is None and len(configured) == 1:
        return configured.popitem()
    fabric = live_fabric(site, cluster, "--cluster")
    return fabric, configured.get(fabric, Collector())


def sources(settings: FabricSettings, site: SiteConfig) -> list[Source]:
    found = []
    for fabric, collector in collectors(settings, site).items():
        from pipeline.fabric.live.publishing import watch

        found.append(Source(f"discovery/{fabric}", partial(watch, collector, fabric)))
    if local := settings.local_ports:
        from pipeline.fabric.live.local_ports import watch_ports

        fabric = live_fabric(site, local.cluster, "fabric.local_ports.cluster")
        host = local.host or short_name(socket.gethostname())
        found.append(Source(f"local-ports/{host}", partial(watch_ports, fabric, host)))
    return found
