"""Read the ledger and the budgets."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta

import orjson
import sqlalchemy as sa

from pipeline.allocation.budgets import MICRO, charged, to_micro
from pipeline.allocation.settings import Grant
from pipeline.allocation.tables import ALLOCATION_ROWS as ROWS
from pipeline.site.rows import Row

PACE_DAYS = 28


def state_of(event: bytes) -> Row:
    """An event on `allocations`, without its answers, which are no part of the state."""
    state: Row = orjson.loads(event)
    state.pop("answers", None)
    return state


def allocations(
    db: sa.Connection,
    statuses: Sequence[str],
    account: str | None,
    limit: int | None,
    offset: int,
) -> list[Row]:
    """The newest first."""
    query = sa.select(ROWS.c.event).order_by(ROWS.c.sequence.desc()).limit(limit).offset(offset)
    if statuses:
        query = query.where(ROWS.c.status.in_(statuses))
    if account:
        query = query.where(ROWS.c.account == account)
    return [state_of(event) for event in db.scalars(query)]


def budgets(db: sa.Connection, grants: Sequence[Grant], today: date) -> list[Row]:
    reserved: Counter[str] = Counter()
    held = sa.select(ROWS.c.account, ROWS.c.reserved).where(ROWS.c.status == "placed")
    for account, cost in db.execute(held.where(ROWS.c.account.is_not(None))):
        reserved[account] += to_micro(cost or 0)
    return [_budget(db, grant, reserved[grant.account], today) for grant in grants]


def _budget(db: sa.Connection, grant: Grant, reserved: int, today: date) -> Row:
    days = charged(db, grant.account, grant.since, grant.until)
    current = grant.since <= today < grant.until
    used, reserved = sum(days.values()), reserved if current else 0
    left = to_micro(grant.granted) - used - reserved
    runs_out = _runs_out(days, left, today) if current else None
    given = {edge: getattr(grant, edge) for edge in ("since", "until")}
    return {
        "account": grant.account,
        **{
            e: None if day == Grant.model_fields[e].default else str(day)
            for e, day in given.items()
        },
        "granted": grant.granted,
        "used": used / MICRO,
        "reserved": reserved / MICRO,
        "left": left / MICRO,
        "runs_out": str(runs_out) if runs_out and runs_out < grant.until else None,
    }


def _runs_out(days: dict[str, int], left: int, today: date) -> date | None:
    """At the pace of the last four weeks, or of the days since the first charge if fewer."""
    if left <= 0:
        return today
    first = min((day for day, charge in days.items() if charge), default=str(today))
    start = max(date.fromisoformat(first), today - timedelta(PACE_DAYS - 1))
    recent = sum(charge for day, charge in days.items() if str(start) <= day <= str(today))
    if recent <= 0:
        return None
    lasts = left * ((today - start).days + 1) // recent
    return today + timedelta(lasts) if lasts < (date.max - today).days else None
