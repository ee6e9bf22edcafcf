"""Every allocation's state. `put` is the only way to change one, and keeps all else in step.

An allocation's event holds all that is known of it. Deciding, loading the store and taking a
batch as recorded therefore all come down to `put`.
"""

import heapq
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

import sqlalchemy as sa

from pipeline.allocation.ledger.bookings import HostBookings
from pipeline.allocation.tables import ALLOCATION_ROWS as ROWS
from pipeline.bank.budgets import to_micro
from pipeline.ranking.state.view import CeView
from pipeline.site.events import ALLOCATIONS, Allocation, Answer
from streams.clock import Deadlines
from streams.consumer import Batch
from streams.store.database import upsert
from streams.store.state import KeyedState

LIVE = ("placed", "waiting")
DEPTH = 100
"""When room is freed, each queue is tried from its front until so many have not fitted."""
PARKED_SHAPES = 1000
"""When the site changes, those in no CE's queue are tried until so many shapes have not fitted."""
EXPIRED_KEPT = 100_000
"""How many of the newest expired allocations a set-back of the clock looks at."""
IDS_PER_QUERY = 10_000

_shape_of = attrgetter(
    "count", "cpu", "ram_bytes", "disk_bytes", "gpus", "padding", "wall_s", "account", "jdl"
)


def sequence_of(allocation: Allocation) -> int:
    return allocation.sequence or 0


class WaitQueues:
    """The requests that wait: a queue for each CE, in the order of arrival."""

    def __init__(self) -> None:
        self._queues: dict[str | None, list[Allocation]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._queues.values()))

    @property
    def any_parked(self) -> bool:
        """Whether a request waits in no CE's queue, since none could take it even if empty."""
        return None in self._queues

    def join(self, waiter: Allocation) -> None:
        insort(self._queues.setdefault(waiter.waits_for, []), waiter, key=sequence_of)

    def leave(self, waiter: Allocation) -> None:
        queue = self._queues[waiter.waits_for]
        del queue[bisect_left(queue, sequence_of(waiter), key=sequence_of)]
        if not queue:
            del self._queues[waiter.waits_for]

    def heads(self) -> list[Allocation]:
        """The first in each CE's queue, oldest first."""
        return sorted((queue[0] for ce, queue in self._queues.items() if ce), key=sequence_of)

    def serve(
        self,
        leaves: Callable[[Allocation], bool],
        tries: Callable[[Allocation], int],
        *,
        all_parked: bool,
    ) -> None:
        """Give waiters a turn, oldest first. `leaves` says whether one has left its queue."""
        stuck = dict.fromkeys(self._queues, 0)
        hopeless: set[object] = set()

        def front(ce: str | None, queue: list[Allocation]) -> Iterator[Allocation]:
            by_shape = all_parked and ce is None
            for waiter in queue:
                if stuck[ce] >= (PARKED_SHAPES if by_shape else DEPTH):
                    return
                if not by_shape or _shape_of(waiter) not in hopeless:
                    yield waiter

        fronts = [front(ce, list(queue)) for ce, queue in self._queues.items()]
        for waiter in heapq.merge(*fronts, key=sequence_of):
            if not leaves(waiter):
                stuck[waiter.waits_for] += tries(waiter)
                if waiter.waits_for is None:
                    hopeless.add(_shape_of(waiter))


class Ledger:
    def __init__(self, view: CeView, db: sa.Connection) -> None:
        self._view = view
        self.hosts = HostBookings(view)
        self.queues = WaitQueues()
        self.live = KeyedState[str, Allocation](ROWS, keep=lambda one: one.status in LIVE)
        self.placed: dict[int, Allocation] = {}
        """By sequence."""
        self.flagged: set[str] = set()
        self.reserved: Counter[str | None] = Counter()
        """For each account, in millionths."""
        self.last_sequence: int = db.scalar(sa.select(sa.func.max(ROWS.c.sequence))) or 0
        self.leases: Deadlines[str] = Deadlines()
        self._ended: dict[str, Allocation] = {}
        self._answers: dict[str, list[Answer]] = {}
        stored = sa.select(ROWS.c.event).where(ROWS.c.status.in_(LIVE)).order_by(ROWS.c.sequence)
        for event in db.scalars(stored):
            self.put(ALLOCATIONS.decode(event))
        self.live.take_changes()
        self.hosts.lay_out(view.clusters)

    def recall(self, ids: Iterable[str], db: sa.Connection) -> None:
        """Fetch, for this batch, those of the ids that have ended."""
        wanted = [id_ for id_ in ids if id_ not in self.live]
        for start in range(0, len(wanted), IDS_PER_QUERY):
            among = ROWS.c.id.in_(wanted[start : start + IDS_PER_QUERY])
            stored = db.execute(sa.select(ROWS.c.id, ROWS.c.event).where(among))
            self._ended |= {id_: ALLOCATIONS.decode(event) for id_, event in stored}

    def lately_expired(self, db: sa.Connection) -> Iterator[Allocation]:
        """The newest first."""
        expired = sa.select(ROWS.c.event).where(ROWS.c.status == "expired")
        newest = expired.order_by(ROWS.c.sequence.desc()).limit(EXPIRED_KEPT)
        return map(ALLOCATIONS.decode, db.scalars(newest))

    def count_recent(self) -> None:
        """Have the view judge afresh which placements are recent."""
        for allocation in self.placed.values():
            self._view.place(allocation)

    def get(self, id_: str) -> Allocation | None:
        return self.live.get(id_) or self._ended.get(id_)

    def put(self, new: Allocation) -> None:
        old = self.live.pop(new.id, None)
        self.live.put(new.id, new)
        if new.sequence is None:
            return
        self.last_sequence = max(self.last_sequence, new.sequence)
        if old:
            self._count(old, -1)
        if new.status in LIVE:
            self._count(new, 1)
        else:
            self._ended[new.id] = new
        self.leases.set(new.id, new.expires_ms if new.status == "placed" else None)
        self._view.place(new)

    def _count(self, allocation: Allocation, sign: int) -> None:
        assert allocation.sequence
        if allocation.status == "waiting":
            (self.queues.join if sign > 0 else self.queues.leave)(allocation)
            return
        self.hosts.book(allocation, sign)
        self.reserved[allocation.account] += sign * to_micro(allocation.reserved or 0)
        if sign < 0:
            del self.placed[allocation.sequence]
            self.flagged.discard(allocation.id)
        else:
            self.placed[allocation.sequence] = allocation
            if allocation.down_hosts:
                self.flagged.add(allocation.id)

    def answer(self, id_: str, answer: Answer | None) -> None:
        """Publish an id's state with this batch, changed or not."""
        if known := self.get(id_):
            self.live.put(id_, known)
        if answer:
            self._answers.setdefault(id_, []).append(answer)

    def save(self, batch: Batch, db: sa.Connection) -> None:
        """Store and publish what the batch changed or was asked about."""
        events = []
        for id_, event in self.live.take_changes().items():
            answers = self._answers.get(id_, [])
            same = answers == event.answers
            events.append(event if same else event.model_copy(update={"answers": answers}))
        records = ALLOCATIONS.encode(events)
        rows = [
            {
                "id": event.id,
                "sequence": event.sequence,
                "status": event.status,
                "account": event.account,
                "reserved": event.reserved,
                "event": value,
            }
            for event, value in zip(events, records.values, strict=True)
            if event.sequence
        ]
        upsert(db, ROWS, rows)
        batch.emit_encoded(records)
        self._ended, self._answers = {}, {}
