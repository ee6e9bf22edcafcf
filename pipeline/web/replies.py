"""JSON replies, and errors as JSON."""

from dataclasses import replace
from typing import Annotated, Any

import orjson
from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from pipeline.app.app import App
from pipeline.site.results import as_json
from streams import errors

STATUSES = {
    errors.NotFound: 404,
    errors.BadArgument: 422,
    errors.BadInput: 400,
    errors.BadConfig: 400,
    errors.Unreachable: 503,
    errors.GridtideError: 500,
}


async def _app(request: Request) -> Any:
    return replace(request.app.state.app, caller=request.scope["caller"] or "anonymous")


Served = Annotated[App, Depends(_app)]


def to_json(content: object) -> bytes:
    # A column's name is no plain str.
    return orjson.dumps(content, as_json, orjson.OPT_NON_STR_KEYS)


def reply(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(content), status, headers, "application/json")


def refusal(status: int, reason: str) -> Response:
    kind = errors.Unreachable if status in (429, 503) else errors.BadConfig
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return reply(kind(reason).as_json(), status, headers)


async def _ours(_request: Request, error: errors.GridtideError) -> Response:
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    return reply(error.as_json(), status)


async def _invalid(_request: Request, error: RequestValidationError) -> Response:
    return refusal(422, errors.summarise(error.errors()))


async def _http(_request: Request, error: HTTPException) -> Response:
    return refusal(error.status_code, error.detail)


HANDLERS: dict[Any, Any] = {
    errors.GridtideError: _ours,
    RequestValidationError: _invalid,
    HTTPException: _http,
}
