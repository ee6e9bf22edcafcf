"""Routes that only read. Each gives the rows that its command prints as JSON."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from pipeline.accounting.usage.queries import Selection
from pipeline.app import allocation, discovery, fabric, health, nettest
from pipeline.app import usage as accounting
from pipeline.health.events import HostHealth
from pipeline.site.alerts import Alert
from pipeline.site.rows import Row
from pipeline.web.parameters import Letters, Named, Page, Site, Time, listed, moment
from pipeline.web.replies import reply
from streams.deadletters import DeadLetter

router = APIRouter()


async def _selection(
    app: Site,
    cluster: Named = None,
    user: Named = None,
    account: Named = None,
    since: Time = None,
    until: Time = None,
) -> Selection:
    return Selection(cluster, user, account, moment(app, since), moment(app, until))


Jobs = Annotated[Selection, Depends(_selection)]


@router.get("/jobs", response_model=list[Row])
async def jobs(app: Site, page: Page, selection: Jobs) -> Response:
    """Finished jobs, the latest end first."""
    return page.of(await accounting.jobs(app, selection, **page.ask))


@router.get("/usage", response_model=list[Row])
async def usage(app: Site, page: Page, selection: Jobs, by: Named = None) -> Response:
    """Usage and charges, `by` any of cluster, account, user, queue, day and month."""
    return page.of(await accounting.usage(app, listed(by), selection, **page.ask))


@router.get("/budgets", response_model=list[Row])
async def budgets(app: Site, page: Page) -> Response:
    """What each account was granted, has used and reserved, and has left."""
    return page.of(await allocation.budgets(app, **page.ask))


@router.get("/hosts", response_model=list[HostHealth])
async def hosts(app: Site, page: Page, cluster: Named = None, status: Named = None) -> Response:
    """Each host's health. `status` may list several, with commas."""
    return page.of(await health.hosts(app, cluster=cluster, statuses=listed(status), **page.ask))


@router.get("/hosts/load", response_model=list[Row])
async def host_loads(app: Site, page: Page, cluster: Named = None) -> Response:
    """What is allocated, used by other jobs, and free on each host."""
    return page.of(await allocation.host_loads(app, cluster, **page.ask))


@router.get("/alerts", response_model=list[Alert])
async def alerts(
    app: Site, page: Page, status: Literal["firing", "resolved", "all"] = "firing"
) -> Response:
    """Alerts, the newest first."""
    return page.of(await health.alerts(app, None if status == "all" else status, **page.ask))


@router.get("/fabric", response_model=Row)
async def fabric_show(app: Site, cluster: Named = None, at: Time = None) -> Response:
    """How many switches, adapters and links there are, now or at a past moment."""
    return reply(await fabric.show(app, cluster, moment(app, at)))


@router.get("/fabric/changes", response_model=list[Row])
async def fabric_changes(
    app: Site,
    page: Page,
    cluster: Named = None,
    host: Named = None,
    since: Time = None,
    until: Time = None,
) -> Response:
    """Changes to the fabrics, the newest first."""
    when: Row = {"since_ms": moment(app, since), "until_ms": moment(app, until)}
    return page.of(await fabric.changes(app, cluster=cluster, host=host, **when, **page.ask))


@router.get("/fabric/impact", response_model=list[Row])
async def fabric_impact(app: Site, page: Page, since: Time = None, until: Time = None) -> Response:
    """The jobs that ran on affected hosts during a fault."""
    when: Row = {"since_ms": moment(app, since), "until_ms": moment(app, until)}
    return page.of(await fabric.impact(app, **when, **page.ask))


@router.get("/fabric/counters", response_model=list[Row])
async def fabric_counters(
    app: Site, page: Page, node: Named = None, cluster: Named = None
) -> Response:
    """The latest rates of the ports that have not always been quiet."""
    return page.of(await discovery.counters(app, node, cluster, **page.ask))


@router.get("/nettest", response_model=list[Row])
async def nettest_report(
    app: Site,
    page: Page,
    cluster: Named = None,
    host: Named = None,
    tool: Named = None,
    size_bytes: Annotated[int | None, Query(ge=0, lt=2**53)] = None,
) -> Response:
    """The latest round trip and bandwidth of each pair and message size."""
    wanted: Row = {"cluster": cluster, "host": host, "tool": tool, "size_bytes": size_bytes}
    return page.of(await nettest.report(app, **wanted, **page.ask))


@router.get("/dead-letters", response_model=list[DeadLetter])
async def dead_letters(letters: Letters, page: Page) -> Response:
    """Rejected input that nobody has dealt with, the newest first."""
    return page.of([letter.model_dump() for letter in await letters.letters(**page.ask)])
