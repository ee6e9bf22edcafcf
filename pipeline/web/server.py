"""The web role: listen, and serve the API and the dashboard until cancelled."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from pipeline.app.app import App
from pipeline.app.config.model import WebSettings
from pipeline.app.version import VERSION
from pipeline.web import board, calls, monitoring, routes, stream
from pipeline.web.guard import MAX_STREAMS, Guard
from pipeline.web.replies import HANDLERS
from streams.errors import BadConfig

logger = logging.getLogger(__name__)


def build(app: App, *, loopback: bool) -> Guard:
    api = FastAPI(
        title="gridtide",
        version=VERSION,
        description="With `web.token` set, send `Authorization: Bearer TOKEN`.",
        docs_url=None,  # both viewers load scripts from other hosts
        redoc_url=None,
        exception_handlers=HANDLERS,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.app = app
    api.state.panels = board.Panels()
    api.state.streams = asyncio.Semaphore(MAX_STREAMS)
    for router in (routes.router(), calls.router, stream.router, board.router):
        api.include_router(router, prefix="/api")
    api.include_router(monitoring.router)
    api.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return Guard(api, app.config.web, loopback=loopback)


def _listen(settings: WebSettings) -> tuple[socket.socket, bool]:
    """Also say whether the socket is on loopback."""
    try:
        family, *_, address = min(
            socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        )
        loopback = ipaddress.ip_address(address[0]).is_loopback
        if not loopback and not settings.token:
            raise BadConfig(f"web.token: set one to listen on {settings.host}, beyond loopback")
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        where = f"{settings.host}:{settings.port}"
        raise BadConfig(f"web.port: cannot listen on {where}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, loopback


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the whole process's business."""
        yield


async def serve_web(app: App) -> None:
    listener, loopback = _listen(app.config.web)
    options = uvicorn.Config(
        build(app, loopback=loopback),
        log_config=None,
        access_log=False,
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    server = _Server(options)
    host, port = listener.getsockname()[:2]
    logger.info("the dashboard is at http://%s:%d/", f"[{host}]" if ":" in host else host, port)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    except asyncio.CancelledError:
        server.should_exit = True
        # An event stream never ends by itself. Its client resumes where it was.
        for connection in list(server.server_state.connections):
            connection.transport.close()
        await serving
        raise
