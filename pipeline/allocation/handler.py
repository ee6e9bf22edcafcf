"""Answer one batch's requests."""

from contextlib import suppress
from itertools import count

from pipeline.allocation.events import Request
from pipeline.allocation.leases import RAN_OUT
from pipeline.allocation.ledger.allocations import LIVE, Ledger
from pipeline.allocation.placement.planner import FieldChanges, Planner, Refusal
from pipeline.allocation.placement.replacements import review
from pipeline.allocation.settings import AllocationSettings
from pipeline.site.events import Allocation, AllocationStatus, Answer
from streams.consumer import Batch

RESIZABLE = ("count", "cpu", "ram_bytes", "disk_bytes", "gpus", "padding", "wall_s")


class RequestHandler:
    """New requests are decided late and together, so that those who wait get freed room first."""

    def __init__(
        self, ledger: Ledger, planner: Planner, settings: AllocationSettings, batch: Batch
    ) -> None:
        self._ledger = ledger
        self._planner = planner
        self._settings = settings
        self._now_ms = batch.at_ms
        self._stamp = {"version": batch.version, "at_ms": batch.at_ms}
        self._new: dict[str, Allocation] = {}
        self._sequences = count(ledger.last_sequence + 1)
        self._rules = batch.rules
        self._freed = False
        """Whether something has happened since the waiters' last turn that may let one in."""
        self._site_changed = False

    def site_changed(self) -> None:
        """Hosts, CEs, settings or the day are different, which may let any waiter in."""
        self._freed, self._site_changed = True, self._rules >= 2

    def take(self, request: Request) -> None:
        action, id_ = request.action or "allocate", request.id
        refusal, repeat = None, False
        if action == "allocate":
            if not (repeat := id_ in self._new or bool(self._ledger.get(id_))):
                self._new[id_] = self._opened(request)
        else:
            if id_ in self._new and action != "release":
                self.decide()
            refusal = self._amend(request)
        answer = None
        if request.token or refusal:
            answer = Answer(action=action, token=request.token, refusal=refusal, repeat=repeat)
        self._ledger.answer(id_, answer)

    def decide(self) -> None:
        if self._freed:
            self._ledger.queues.serve(
                self._decide, self._planner.tries, all_parked=self._site_changed
            )
            self._freed = self._site_changed = False
        for asked in self._new.values():
            self._decide(asked)
        self._new.clear()

    def end(self, id_: str, status: AllocationStatus, reason: str) -> None:
        if undecided := self._new.pop(id_, None):
            self._end(undecided, status, reason)
        elif allocation := self._ledger.live.get(id_):
            self._end(allocation, status, reason)
            self._freed = True
        elif self._rules >= 2 and (ended := self._ledger.get(id_)) and ended.reason == RAN_OUT:
            self.change(ended, {"reason": f"{RAN_OUT}; then {reason}"})  # never to be reinstated

    def reinstate(self, expired: Allocation) -> None:
        """Place it where it was, unless its room or its money has gone to another."""
        if self._ledger.hosts.could_book(expired):
            with suppress(Refusal):
                reason = "its lease runs again, since the clock was set back"
                terms = self._planner.retime(expired, expired)
                self.change(expired, terms | {"status": "placed", "reason": reason})

    def flag(self, suspects: set[str]) -> None:
        for allocation, changes in review(self._ledger, suspects):
            self.change(allocation, changes)

    def _opened(self, request: Request) -> Allocation:
        settings = self._settings
        return Allocation(
            id=request.id,
            version=self._stamp["version"],
            at_ms=self._now_ms,
            status="waiting",
            count=request.count or 1,
            cpu=1 if request.cpu is None else request.cpu,
            ram_bytes=request.ram_bytes or 0,
            disk_bytes=request.disk_bytes or 0,
            gpus=request.gpus or 0,
            padding=settings.padding if request.padding is None else request.padding,
            wall_s=request.wall_s,
            lease_s=request.lease_s or settings.lease,
            account=request.account,
            jdl=request.jdl or None,
            policy=request.policy or ("data-locality" if request.near else settings.policy),
            near=request.near,
            data_bytes=request.data_bytes,
            sequence=next(self._sequences),
            requested_ms=self._now_ms,
        )

    def _decide(self, asked: Allocation) -> bool:
        """Return whether it has changed its status or its wait queue."""
        known = asked.id in self._ledger.live
        try:
            changes = self._planner.decide(asked)
            if changes["status"] == "placed":
                changes |= {"placed_ms": self._now_ms, "expires_ms": self._expiry(asked.lease_s)}
            elif known and changes["waits_for"] == asked.waits_for:
                return False
            elif not known and len(self._ledger.queues) >= self._settings.max_waiting:
                raise Refusal(f"there is no room, and {len(self._ledger.queues):,} requests wait")
        except Refusal as refusal:
            self._end(asked, "refused", str(refusal))
        else:
            self.change(asked, changes)
        return True

    def _amend(self, request: Request) -> str | None:
        """Renew, resize or release. Return the reason if that is refused."""
        if not (old := self._new.get(request.id) or self._ledger.get(request.id)):
            reason = f"no allocation has the id {request.id}"
            unknown = {"id": request.id, "status": "refused", "reason": reason}
            self._ledger.put(Allocation.model_validate(unknown | self._stamp))
            return reason
        if request.action == "release":
            self.end(old.id, "released", "released on request")
            return None
        try:
            if old.status not in LIVE:
                raise Refusal(f"{old.id} is {old.status}; send a request with a new id")
            self.change(old, self._amended(old, request))
        except Refusal as refusal:
            self.change(old, {})
            return str(refusal)
        self._freed |= request.action == "resize"
        return None

    def _amended(self, old: Allocation, request: Request) -> FieldChanges:
        resizing = request.action == "resize"
        fields = {*RESIZABLE, "lease_s"} if resizing else {"wall_s", "lease_s"}
        changes = request.model_dump(include=fields, exclude_none=True)
        asked = old.model_copy(update=changes)
        if old.status == "waiting":
            if resizing or request.wall_s or self._rules < 2:
                self._planner.check(asked)
            return changes
        if resizing:
            changes |= self._planner.resize(old, asked) | {"down_hosts": [], "replacement": []}
        elif request.wall_s:
            changes |= self._planner.retime(old, asked)
        if request.lease_s or not resizing:
            changes["expires_ms"] = self._expiry(asked.lease_s)
        return changes

    def _expiry(self, lease_s: float | None) -> int | None:
        return self._now_ms + round(lease_s * 1000) if lease_s else None

    def _end(self, allocation: Allocation, status: AllocationStatus, reason: str) -> None:
        ended = {"status": status, "reason": reason, "waits_for": None, "reserved": None}
        self.change(allocation, ended | {"down_hosts": [], "replacement": []})

    def change(self, allocation: Allocation, changes: FieldChanges) -> None:
        self._ledger.put(allocation.model_copy(update=changes | self._stamp))
