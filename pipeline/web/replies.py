"""JSON replies, and errors as JSON."""

from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from streams.errors import BadConfig, BadInput, GridtideError, Unreachable, summarise


def to_json(content: object) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_NON_STR_KEYS)  # a column's name is no plain str


def reply(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(content), status, headers, "application/json")


def refusal(status: int, reason: str, **details: object) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    text = reason.encode(errors="backslashreplace").decode()
    return reply({"error": text, **details}, status, headers)


async def _ours(_request: Request, error: GridtideError) -> Response:
    if isinstance(error, BadInput) and error.line:
        return refusal(400, str(error), line=error.line)
    if isinstance(error, BadInput | BadConfig):
        return refusal(400, str(error))
    return refusal(503 if isinstance(error, Unreachable) else 500, str(error))


async def _invalid(_request: Request, error: RequestValidationError) -> Response:
    return refusal(422, summarise(error.errors()))


async def _http(_request: Request, error: HTTPException) -> Response:
    return refusal(error.status_code, error.detail)


HANDLERS: dict[Any, Any] = {
    GridtideError: _ours,
    RequestValidationError: _invalid,
    HTTPException: _http,
}
