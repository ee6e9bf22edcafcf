"""The `allocate` consumer."""

import sqlalchemy as sa

from pipeline.accounting.events import USAGE, AccountCharges
from pipeline.allocation.events import REQUESTS, Request
from pipeline.allocation.handler import RequestHandler
from pipeline.allocation.leases import RAN_OUT, expired_early, moved_times, respite_ms
from pipeline.allocation.ledger.allocations import Ledger
from pipeline.allocation.placement.planner import FieldChanges, Planner
from pipeline.allocation.settings import AllocateConfig
from pipeline.allocation.tables import ALERT_ROWS, VIEW_ROWS
from pipeline.bank.budgets import Budgets
from pipeline.ranking.state.directory import ViewChanges
from pipeline.ranking.state.view import CeView
from pipeline.site.alerts import AlertTable
from pipeline.site.events import ALLOCATIONS, Allocation
from streams.clock import day_of
from streams.consumer import Batch


class AllocateConsumer:
    def __init__(self, config: AllocateConfig, db: sa.Connection) -> None:
        self._config = config
        self._view = CeView(config, db, VIEW_ROWS)
        self._ledger = Ledger(self._view, db)
        self._budgets = Budgets(config.allocation.budgets, config.timezone, db)
        self._alerts = AlertTable(ALERT_ROWS, db)

    def apply(self, batch: Batch, db: sa.Connection) -> int | None:
        ledger = self._ledger
        usage = batch.events(USAGE)
        changes = self._view.apply(batch, db, usage)
        if changes.layouts or changes.ces:
            ledger.hosts.lay_out(changes.layouts)
        for place in changes.hosts:
            ledger.hosts.refresh(place)
        charges = [event for event in usage if isinstance(event, AccountCharges)]
        self._budgets.charge(charges, db)
        requests = batch.events(REQUESTS)
        moves = []
        if self._view.timeline.jumped:
            ledger.count_recent()
            moves = moved_times(ledger, self._view.timeline, requests)
            self._view.records.save(batch, db)

        if (recorded := batch.recorded(ALLOCATIONS)) is None:
            ended = {id_ for event in charges for id_ in event.ended_allocations}
            ledger.recall(ended | {request.id for request in requests}, db)
            expired = ledger.lately_expired(db) if batch.set_back else ()
            early = [one for one in expired if expired_early(one, batch.at_ms)]
            self._decide(batch, changes, charges, requests, moves, early)
        else:
            for allocation in recorded:
                ledger.put(allocation)
                for answer in allocation.answers:
                    ledger.answer(allocation.id, answer)
        ledger.save(batch, db)

        today = day_of(batch.at_ms, self._config.timezone)
        self._alerts.update(self._budgets.causes(today), batch, db)
        period_ms = self._budgets.next_period_ms(today, awaited=ledger.queues.any_parked)
        lease_ms = ledger.leases.next_ms and max(ledger.leases.next_ms, respite_ms(batch))
        due = lease_ms, period_ms, self._view.due_ms
        return min(filter(None, due), default=None)

    def _decide(
        self,
        batch: Batch,
        changes: ViewChanges,
        charges: list[AccountCharges],
        requests: list[Request],
        moves: list[tuple[Allocation, FieldChanges]],
        early: list[Allocation],
    ) -> None:
        ledger = self._ledger
        planner = Planner(self._config, self._view, ledger, self._budgets, batch)
        handler = RequestHandler(ledger, planner, self._config.allocation, batch)
        site_changed = batch.reconfigured or changes.layouts or changes.hosts or changes.ces
        new_day = batch.rules >= 2 and planner.today != planner.day_of(batch.previous_ms)
        if site_changed or new_day or self._view.timeline.jumped:
            handler.site_changed()
        for allocation, times in moves:
            handler.change(allocation, times)
        for allocation in early:
            handler.reinstate(allocation)

        def end_finished() -> None:
            for event in charges:
                for id_ in event.ended_allocations:
                    handler.end(id_, "released", "its job has ended")

        # Before any decision, so that a charge and its reservation never both count.
        end_finished()
        for request in requests:
            handler.take(request)
        end_finished()  # those that this same batch brought
        # Behind on the inputs, a renewal that was sent in time may still be unread.
        may_expire = batch.caught_up and batch.at_ms >= respite_ms(batch)
        for overdue in ledger.leases.take_due(batch.at_ms) if may_expire else ():
            handler.end(overdue, "expired", RAN_OUT)
        handler.decide()

        holders = ledger.hosts.holders
        everywhere = batch.reconfigured or changes.layouts or early
        places = holders if everywhere else changes.hosts
        handler.flag({id_ for place in places for id_ in holders.get(place, ())})
