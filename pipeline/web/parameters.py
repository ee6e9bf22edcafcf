"""What the routes share: the application, names, times and paging."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response

from pipeline.app.app import App
from pipeline.app.dead_letters import DeadLetterBox
from pipeline.site.units import parse_moment
from pipeline.web.replies import reply
from streams.clock import now_ms
from streams.errors import BadInput
from streams.topic import Name

MAX_PAGE = 10_000

Named = Name | None
Time = Annotated[
    str | None,
    Query(max_length=64, description="ISO 8601 in the site's zone, epoch ms, or `2h ago`."),
]


async def _app(request: Request) -> Any:
    return request.app.state.app


async def _letters(request: Request) -> Any:
    return request.app.state.letters


Site = Annotated[App, Depends(_app)]
Letters = Annotated[DeadLetterBox, Depends(_letters)]


def moment(app: App, text: str | None) -> int | None:
    try:
        return None if text is None else parse_moment(text, app.config.timezone, now_ms())
    except ValueError as error:
        raise BadInput(str(error)) from None


def listed(text: str | None) -> list[str]:
    return text.split(",") if text else []


@dataclass(frozen=True)
class Paging:
    request: Request
    limit: int
    offset: int

    @property
    def ask(self) -> dict[str, Any]:
        """One row more than the page, which shows whether another follows."""
        return {"limit": self.limit + 1, "offset": self.offset}

    def of(self, rows: Sequence[object]) -> Response:
        following = self.request.url.include_query_params(offset=self.offset + self.limit)
        link = {"Link": f'<{following.path}?{following.query}>; rel="next"'}
        return reply(rows[: self.limit], headers=link if len(rows) > self.limit else None)


async def _paging(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 1000,
    offset: Annotated[int, Query(ge=0, le=10**9, description="`Link` names the next page.")] = 0,
) -> Paging:
    return Paging(request, limit, offset)


Page = Annotated[Paging, Depends(_paging)]
