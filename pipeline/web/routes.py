"""An HTTP route for each operation, as it declares it."""

import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from io import BytesIO
from tempfile import TemporaryFile
from typing import BinaryIO

import orjson
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from pipeline.app.api import OPERATIONS
from pipeline.app.api.operation import Json, Operation, Paged
from pipeline.app.api.validation import model_of, result_type, validated
from pipeline.web.guard import read_body
from pipeline.web.replies import Served, reply
from streams.errors import BadArgument

DEFAULT_PAGE, MAX_PAGE = 1000, 10_000
BYTES = "application/octet-stream"
_FILE: Json = {"content": {BYTES: {}}}


def router() -> APIRouter:
    sharing = defaultdict(list)
    for operation in OPERATIONS.values():
        for route in operation.routes:
            sharing[route].append(operation)
    routes = APIRouter()
    for route, operations in sharing.items():
        method, path = route.split()
        first = operations[0]
        download = first.transfer == "download"
        routes.add_api_route(
            path,
            _endpoint(operations),
            methods=[method],
            name=first.command,
            operation_id=f"{method.lower()} {first.command}".replace(" ", "_"),
            description=first.__doc__,
            response_model=None if download else result_type(first),
            responses={200: _FILE} if download else None,
            openapi_extra=_described(method, path, operations),
        )
    return routes


def _described(method: str, path: str, operations: list[type[Operation]]) -> Json:
    """A POST has its arguments as a JSON body, unless that is a file."""
    first = operations[0]
    schema = model_of(first).model_json_schema()
    if issubclass(first, Paged):
        page = {"type": "integer", "minimum": 1, "maximum": MAX_PAGE, "default": DEFAULT_PAGE}
        schema["properties"]["limit"] = page
    for name, default in first.http_defaults.items():
        schema["properties"][name]["default"] = default
    if len(operations) > 1:
        actions = [one.command for one in operations]
        schema["properties"]["action"] = {"enum": actions, "default": actions[0]}
    if method == "POST" and first.transfer != "upload":
        return {"requestBody": {"content": {"application/json": {"schema": schema}}}}
    parameters = [
        {"name": name, "in": "path" if f"{{{name}" in path else "query", "schema": field}
        | {"required": name in schema.get("required", ())}
        for name, field in schema["properties"].items()
    ]
    return {"parameters": parameters} | ({"requestBody": _FILE} if first.transfer else {})


def _endpoint(operations: list[type[Operation]]) -> Callable[..., Awaitable[Response]]:
    async def endpoint(app: Served, request: Request) -> Response:
        operation = operations[0]
        query = {key: request.query_params.getlist(key) for key in request.query_params}
        arguments: Json = {key: each if each[1:] else each[0] for key, each in query.items()}
        arguments |= request.path_params
        with ExitStack() as opened:
            file = opened.enter_context(TemporaryFile()) if operation.transfer else None
            if file and operation.transfer == "upload":
                await read_body(request, file, operation)
            elif request.method == "POST":
                body = await read_body(request, BytesIO(), operation)
                arguments |= json_object(body.read() or b"{}")
            if len(operations) > 1:
                operation = _action(operations, arguments.pop("action", None))
            arguments = operation.http_defaults | arguments
            asked = validated(operation, arguments, app.config.timezone, file)
            size = _page_size(asked) if isinstance(asked, Paged) else None
            notes: list[str] = []
            answering = replace(app, remote=True, note=notes.append).answer(asked)
            parts = [part async for part in answering]
            if file and operation.transfer == "download":
                return StreamingResponse(_pieces(file, opened.pop_all()), media_type=BYTES)
        answer = [row for part in parts for row in part] if operation.streams() else parts[0]
        headers = {"Gridtide-Notes": json.dumps([one[:200] for one in notes[:10]])} if notes else {}
        if isinstance(asked, Paged) and size and len(answer) > size:
            following = request.url.include_query_params(offset=asked.offset + size)
            headers["Link"] = f'<{following.path}?{following.query}>; rel="next"'
            answer = answer[:size]
        if isinstance(answer, str):
            return Response(answer, 200, headers, "text/plain")
        refused = isinstance(answer, dict) and answer.get("refusal")
        return reply(answer, 409 if refused else 200, headers)

    return endpoint


def _action(operations: list[type[Operation]], action: object) -> type[Operation]:
    for operation in operations:
        if action in (None, operation.command):
            return operation
    raise BadArgument("action", f"it is none of {', '.join(one.command for one in operations)}")


def _page_size(asked: Paged) -> int:
    """It then asks for one row more, which shows whether another page follows."""
    size = DEFAULT_PAGE if asked.limit is None else asked.limit
    if not 1 <= size <= MAX_PAGE:
        raise BadArgument("limit", f"a page has from 1 to {MAX_PAGE:,} rows")
    asked.limit = size + 1
    return size


def json_object(text: bytes) -> Json:
    try:
        arguments = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise HTTPException(422, f"the body is not JSON: {error.msg}") from None
    if not isinstance(arguments, dict):
        raise HTTPException(422, "the body is not a JSON object")
    return arguments


def _pieces(file: BinaryIO, closing: ExitStack) -> Iterator[bytes]:
    with closing:
        file.seek(0)
        yield from iter(partial(file.read, 2**20), b"")
