"""Allocations, budgets and packing."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Annotated, Any

from pipeline.app.api.files import reading, text_of
from pipeline.app.api.operation import (
    Command,
    Json,
    OnStoredData,
    Paged,
    Query,
    Send,
    option,
)
from streams.errors import BadArgument, BadInput

if TYPE_CHECKING:
    from annotated_types import Interval

    from pipeline.allocation.events import DataHosts, Label
    from pipeline.allocation.results import AllocationState, Decision, HostLoad, Packed
    from pipeline.app.api.arguments import BookedSize, Choice, Listed
    from pipeline.app.app import App
    from pipeline.bank.grants import Budget
    from pipeline.site.events import AllocationStatus, InstanceCount, InstanceGpus, Padding, Policy
    from pipeline.site.fields import Cores, Duration, Size
    from streams.topic import Name, Text

REMOTE_PACK_S = 60


class AllocationCommand(OnStoredData):
    """Over HTTP they share a route, on which `action` names the command."""

    access = "anyone"

    id: Label = option("Your name for the allocation.", ..., positional=True)
    token: Name | None = option("Not needed: the answer is your own.", hidden=True)

    async def run(self, app: App) -> Decision:
        from pipeline.allocation.events import Request
        from pipeline.app.requests import submit

        fields = {name: getattr(self, name, None) for name in Request.model_fields}
        return await submit(app, Request.model_validate(fields | {"action": self.command}))


class WithTimes(AllocationCommand):
    wall_s: Duration | None = option("The run time: 90m, 1-12:00:00 or seconds.", flags="--time")
    lease_s: Duration | None = option("It expires after this, unless renewed.", flags="--lease")


class WithAmounts(WithTimes):
    cpu: Cores | None = option("Cores for each instance.")
    ram_bytes: BookedSize | None = option("RAM for each instance, like 8GiB.", flags="--ram")
    disk_bytes: BookedSize | None = option("Local disk for each instance.", flags="--disk")
    gpus: InstanceGpus | None = option("GPUs for each instance.", flags="--gpu --gpus")
    count: InstanceCount | None = option("How many task instances.")
    padding: Padding | None = option("CPU, RAM and disk on top: 0.1 is a tenth.", metavar="SHARE")


class AllocateCommand(WithAmounts, command="allocate"):
    """Book hosts on the best-ranked CE with room, and print the sbatch options."""

    routes = ("POST /allocations",)
    required_options = ("cpu", "ram_bytes")

    jdl_file: str | None = option("A JDL job that chooses among the CEs.", flags="--jdl", path=True)
    jdl: Text | None = option("The text of such a job.", hidden=True)
    account: Label | None = option("Whose budget pays.")
    policy: Choice[Policy] | None = option(
        "aligned, best-fit, first-fit, round-robin or data-locality."
    )
    near: DataHosts | None = option("The hosts that hold its data.", metavar="HOSTS")
    data_bytes: Size | None = option("How much each instance fetches there.", flags="--data")

    @classmethod
    def on_client(cls, send: Send, arguments: Json) -> Any:
        path = arguments.pop("jdl_file", None)
        return send(arguments | {"jdl": text_of(path)} if path else arguments)


class ReleaseCommand(AllocationCommand, command="release"):
    """End an allocation, or withdraw a request that waits."""

    routes = ("POST /allocations", "DELETE /allocations/{id:path}")


class RenewCommand(WithTimes, command="renew"):
    """Start an allocation's lease again."""

    routes = ("POST /allocations",)


class ResizeCommand(WithAmounts, command="resize"):
    """Change an allocation's amounts, and move it off hosts that are down."""

    routes = ("POST /allocations",)


class AllocationsQuery(Query, Paged, command="allocations"):
    """List allocations, the newest first."""

    status: Listed[AllocationStatus] = option("Like placed,waiting,refused,released,expired.", ())
    account: Name | None = option("Only this account's.")

    async def run(self, app: App) -> list[AllocationState]:
        from pipeline.allocation.queries import allocations

        return await app.query("allocate", allocations, self.status, self.account, self.page)


class HostLoadsQuery(Query, Paged, command="host-loads"):
    """Show what is allocated, used by other jobs, and free on each host."""

    routes = ("GET /hosts/load",)

    cluster: Name | None = option("Only this cluster.")

    async def run(self, app: App) -> list[HostLoad]:
        from pipeline.allocation.queries import HostLoads

        return await app.query_model(
            "allocate", HostLoads, lambda hosts: hosts.loads(self.cluster, self.page)
        )


class BudgetsQuery(Query, Paged, command="budgets"):
    """Show what each account was granted, has used and reserved, and has left."""

    async def run(self, app: App) -> list[Budget]:
        from pipeline.allocation.queries import budgets
        from streams.clock import day_of, now_ms

        grants = app.config.allocation.budgets[self.page]
        return await app.query("allocate", budgets, grants, day_of(now_ms(), app.config.timezone))


class PackCommand(Command, command="pack"):
    """Find the fewest hosts that hold a whole set of tasks."""

    transfer = "upload"
    uses_log = False

    tasks: str = option("A JSON or .vbp file; - is stdin.", ..., positional=True, path=True)
    seconds: Annotated[float, Interval(ge=0, le=86_400)] = option("The longest it may search.", 1)

    @classmethod
    def on_client(cls, send: Send, arguments: Json) -> Any:
        with reading(path := arguments.pop("tasks")) as file:
            try:
                return send(arguments, file)
            except BadInput as error:
                raise error.in_file(path) from None

    async def run(self, app: App) -> Packed:
        from pipeline.allocation.packing.files import MAX_FILE_BYTES, read_problem
        from pipeline.allocation.packing.solve import pack
        from pipeline.allocation.results import Packed

        if app.remote and self.seconds > REMOTE_PACK_S:
            raise BadArgument("seconds", f"a server searches for at most {REMOTE_PACK_S}")
        if len(data := self.file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise BadInput(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB")
        ended = False

        def clock() -> float:
            return math.inf if ended else time.monotonic()

        try:
            bins, bound = await app.compute(lambda: pack(*read_problem(data), self.seconds, clock))
        finally:
            ended = True  # which stops the search of a caller that has gone
        return Packed(bins=bins, hosts=len(bins), lower_bound=bound, optimal=len(bins) == bound)
