"""The web role."""

from pipeline.app.app import App


async def serve_web(app: App) -> None:
    pass
