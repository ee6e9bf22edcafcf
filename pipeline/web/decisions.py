"""Routes that rank and allocate."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, ValidationError

from pipeline.allocation.events import Request
from pipeline.app import allocation, ranking
from pipeline.site.placements import Allocation
from pipeline.site.rows import Row
from pipeline.web.parameters import Named, Page, Site, Time, listed, moment
from pipeline.web.replies import refusal, reply
from streams.errors import BadInput, explain
from streams.topic import Name, Text

router = APIRouter()

ANSWERS: dict[int | str, dict[str, Any]] = {
    404: {"description": "No allocation has this id."},
    409: {"model": Allocation, "description": "The request was refused; `refusal` says why."},
    503: {"description": "No answer came in 15 s. Sending it again is safe."},
}


class Job(BaseModel):
    model_config = ConfigDict(extra="forbid")

    jdl: Text | None = None
    vo: Named = None
    explain: bool = False


@router.get("/rank", response_model=list[Row])
async def rank(
    app: Site,
    page: Page,
    profile: Named = None,
    vo: Named = None,
    explain: bool = False,
    at: Time = None,
) -> Response:
    """The CEs that suit a standing profile, best first."""
    asked: Row = {"profile": profile, "vo": vo, "explain": explain, "at_ms": moment(app, at)}
    return page.of(await ranking.rank(app, **asked, **page.ask))


@router.post("/rank", response_model=list[Row])
async def rank_jdl(app: Site, page: Page, job: Job) -> Response:
    """The CEs that suit a JDL job, best first."""
    return page.of(await ranking.rank(app, job.jdl, vo=job.vo, explain=job.explain, **page.ask))


@router.get("/allocations", response_model=list[Allocation])
async def allocations(
    app: Site, page: Page, status: Named = None, account: Named = None
) -> Response:
    """The newest first. `status` may list several, with commas."""
    return page.of(await allocation.allocations(app, listed(status), account, **page.ask))


@router.post("/allocations", response_model=Allocation, responses=ANSWERS)
async def allocate(app: Site, request: Request) -> Response:
    """Allocate; or with `action`, renew, resize or release. A repeated id books nothing."""
    try:
        state = await allocation.submit(app, request)
    except BadInput as unknown:
        return refusal(404, str(unknown))
    return reply(state, 409 if state["refusal"] else 200)


@router.delete("/allocations/{id:path}", response_model=Allocation, responses=ANSWERS)
async def release(app: Site, id: Name) -> Response:
    """End an allocation, or withdraw a request that waits."""
    try:
        request = Request(id=id, action="release")
    except ValidationError as error:
        return refusal(422, explain(error))
    return await allocate(app, request)
