"""Load files."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pipeline.app.api.files import name_of, reading
from pipeline.app.api.operation import Command, Json, Send, WithoutSite, option

if TYPE_CHECKING:
    from pipeline.app.api.arguments import Several
    from pipeline.app.app import App
    from pipeline.app.results import Loaded
    from pipeline.site.fields import Zone
    from streams.topic import Name, Text


class IngestCommand(Command, command="ingest"):
    """Publish accounting logs, fabric dumps, network tests or CE states."""

    transfer = "upload"
    required_options = ("files",)

    files: Several[str] = option(
        "Files, plain or gzip; - is standard input.", (), positional=True, path=True
    )
    name: Text = option("The file's name, for messages.", "upload", hidden=True)
    format: Name | None = option("Needed only if it is not recognised.")
    cluster: Name | None = option("Overrides the file's own.")
    timezone: Zone | None = option("For times without one; else the cluster's.", metavar="ZONE")
    columns: Several[str] = option("For sacct output without a header.", (), metavar="A,B,...")
    dry_run: bool = option("Show what would be loaded, and publish nothing.", False)

    @classmethod
    def on_client(cls, send: Send, arguments: Json) -> Any:
        paths, rows = arguments.pop("files", []), []
        for path in [paths] if isinstance(paths, str) else paths:
            with reading(path) as file:
                rows += send({"name": name_of(path)} | arguments, file)
        return rows

    @property
    def without_site(self) -> WithoutSite:
        return "answer" if self.dry_run else "create"

    async def run(self, app: App) -> list[Loaded]:
        from pipeline.app.ingest import ingest
        from pipeline.ingest.uploads import Upload

        columns = tuple(filter(None, map(str.strip, ",".join(self.columns).split(","))))
        upload = Upload(
            self.name, self.file, app.config, app.log, self.cluster, self.timezone, columns or None
        )
        named = self.format or ("sacct" if columns else None)
        return await ingest(app, upload, named, dry_run=self.dry_run)
