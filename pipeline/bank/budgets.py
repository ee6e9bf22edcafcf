"""What each account was charged, against what it was granted.

Amounts are summed in whole millionths, so that a total does not depend on the order of its terms.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import sqlalchemy as sa

from pipeline.accounting.events import AccountCharges
from pipeline.bank.grants import Budget, Grant
from pipeline.site.alerts import Cause
from streams.clock import midnight_ms
from streams.store.database import declare, upsert

MICRO = 10**6
ALERT_PERCENTS = (80, 100)
MAX_CHARGE = 1e30
PACE_DAYS = 28

ChargeKey = tuple[str, str, str]
"""An account, an ISO day and a cluster."""


_KEY = {"account": str, "day": str, "cluster": str}
CHARGE_ROWS = declare("allocation_charges", sa.MetaData(), _KEY, version=int, charge=float)


def to_micro(amount: float) -> int:
    return round(max(-MAX_CHARGE, min(amount, MAX_CHARGE)) * MICRO)


def charged(db: sa.Connection, account: str, since: date, until: date) -> dict[str, int]:
    """An account's charges on each day of a period, in millionths."""
    days: Counter[str] = Counter()
    within = CHARGE_ROWS.c.day >= since.isoformat(), CHARGE_ROWS.c.day < until.isoformat()
    for day, charge in db.execute(
        sa.select(CHARGE_ROWS.c.day, CHARGE_ROWS.c.charge).where(
            CHARGE_ROWS.c.account == account, *within
        )
    ):
        days[day] += to_micro(charge)
    return days


class Budgets:
    def __init__(self, grants: Sequence[Grant], zone: str, db: sa.Connection) -> None:
        self._zone = zone
        self.grants: dict[str | None, list[Grant]] = {}
        for grant in grants:
            self.grants.setdefault(grant.account, []).append(grant)
        self._used = {g: sum(charged(db, g.account, g.since, g.until).values()) for g in grants}

    def charge(self, events: Sequence[AccountCharges], db: sa.Connection) -> None:
        """Keep each day's highest version. All accounts are kept: any may get a budget later."""
        latest: dict[ChargeKey, tuple[int, float]] = {}
        spans = defaultdict(list)
        for event in events:
            for day, charge in event.days.items():
                if event.account and _is_day(day):
                    key = (event.account, day, event.cluster)
                    if event.version >= latest.get(key, (0,))[0]:
                        latest[key] = event.version, charge
                        spans[event.account].append(day)
        held: dict[ChargeKey, tuple[int, float]] = {}
        for account, days in spans.items():
            query = sa.select(CHARGE_ROWS).where(
                CHARGE_ROWS.c.account == account, CHARGE_ROWS.c.day.between(min(days), max(days))
            )
            held |= {(account, r.day, r.cluster): (r.version, r.charge) for r in db.execute(query)}
        rows = []
        for key, (version, charge) in latest.items():
            old_version, old_charge = held.get(key, (-1, 0))
            if version > old_version:
                rows.append(dict(zip(CHARGE_ROWS.c.keys(), (*key, version, charge), strict=True)))
                if grant := self.grant_on(key[0], date.fromisoformat(key[1])):
                    self._used[grant] += to_micro(charge) - to_micro(old_charge)
        upsert(db, CHARGE_ROWS, rows)

    def grant_on(self, account: str | None, day: date) -> Grant | None:
        return next((g for g in self.grants.get(account, ()) if g.covers(day)), None)

    def objection(
        self, account: str | None, cost: float | None, reserved_micro: int, today: date
    ) -> str | None:
        """Why an account cannot reserve a cost besides what it has reserved, if it cannot."""
        if account not in self.grants:
            return None
        if not (grant := self.grant_on(account, today)):
            return f"none of the budgets of {account} covers {today}"
        if cost is None:
            return f"{account} has a budget, so the request needs a run time to be priced"
        left = to_micro(grant.granted) - self._used[grant] - reserved_micro
        if to_micro(cost) <= max(left, 0):
            return None
        return f"it costs {cost:,.2f}, and the budget of {account} has {left / MICRO:,.2f} left"

    def causes(self, today: date) -> Iterator[Cause]:
        """Only charges count, and no summary holds a running total, so each alert fires once."""
        for grant, used in self._used.items():
            for percent in ALERT_PERCENTS if used and grant.covers(today) else ():
                if used * 100 >= to_micro(grant.granted) * percent:
                    summary = f"{grant.account} has used {percent}% of its budget"
                    id_ = f"budget/{grant.account}/{grant.since}/{percent}"
                    yield Cause(id_, f"budget_{percent}", summary)

    def next_period_ms(self, today: date, *, awaited: bool) -> int | None:
        """When a period in which something was charged next starts or ends.

        If a request waits that a new budget may let in, the start of any period counts.
        """
        edges = [day for g, used in self._used.items() if used for day in (g.since, g.until)]
        edges += [grant.since for grant in self._used] if awaited else []
        if day := min((day for day in edges if day > today), default=None):
            return midnight_ms(day, self._zone)
        return None


def _is_day(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def standing(db: sa.Connection, grant: Grant, reserved_micro: int, today: date) -> Budget:
    days = charged(db, grant.account, grant.since, grant.until)
    current = grant.covers(today)
    used, reserved = sum(days.values()), reserved_micro if current else 0
    left = to_micro(grant.granted) - used - reserved
    runs_out = _runs_out(days, left, today) if current else None
    edges = grant.model_dump(exclude_defaults=True)
    return Budget(
        account=grant.account,
        since=edges.get("since"),
        until=edges.get("until"),
        granted=grant.granted,
        used=used / MICRO,
        reserved=reserved / MICRO,
        left=left / MICRO,
        runs_out=runs_out if runs_out and runs_out < grant.until else None,
    )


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
