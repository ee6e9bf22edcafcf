"""gLite's matchmaking: which CEs meet a job's requirements, and in which order to try them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.classad.columns import to_floats
from pipeline.classad.evaluate import Evaluation
from pipeline.classad.evaluator import Overlay
from pipeline.classad.operators import truth
from pipeline.classad.table import AdTable
from pipeline.ranking.jdl.job import JdlJob


class MatchedCE(NamedTuple):
    ce: str
    rank: float
    row: int
    """The table's row that gave the rank, until the table's layout changes."""


@dataclass(frozen=True, eq=False)
class Matches:
    """Best first, ties by id, each CE once."""

    ces: list[str]
    ranks: list[float]
    rows: NDArray[np.intp]
    unranked: int = 0
    """How many other CEs met the requirements but had no finite number for a rank."""
    work_share: float = 0
    """How much of its limit on work the job took."""

    def __len__(self) -> int:
        return len(self.ces)

    def __iter__(self) -> Iterator[MatchedCE]:
        return map(MatchedCE, self.ces, self.ranks, map(int, self.rows))

    def best(self, count: int | None) -> list[dict[str, Any]]:
        """The first few, as a ranking lists them."""
        pairs = zip(self.ces[:count], self.ranks, strict=False)
        return [{"ce": ce, "rank": rank} for ce, rank in pairs]


NO_MATCHES = Matches([], [], np.empty(0, np.intp))


def match(
    job: JdlJob,
    table: AdTable,
    *,
    now_ms: int = 0,
    columns: Overlay | None = None,
    excluded: Mapping[str, str] | None = None,
) -> Matches:
    """A CE matches if any of its rows does, and takes the best rank among those.

    `columns` hide the table's for this query. Raises BadInput if the job costs too much.
    """
    evaluation = Evaluation(job.ad, table, now_ms, columns)
    allowed = evaluation.work.left
    matches = _match(job, table, evaluation, excluded)
    return replace(matches, work_share=1 - evaluation.work.left / allowed)


def _match(
    job: JdlJob, table: AdTable, evaluation: Evaluation, excluded: Mapping[str, str] | None
) -> Matches:
    suits = np.ones(len(table), np.bool_)
    for ce in excluded or ():
        suits[table.rows_of(ce)] = False
    for clause in job.clauses:
        if not np.count_nonzero(suits):
            break
        suits &= truth(evaluation.column(clause.node)).true
    if not np.count_nonzero(suits):
        return NO_MATCHES

    rows, owners, keys = table.order()
    kept = suits.take(rows).nonzero()[0]
    rows, owners = rows.take(kept), owners.take(kept)
    ranks = to_floats(evaluation.column(job.rank), len(table)).take(rows)
    ranks[np.isinf(ranks)] = np.nan
    best = (-ranks).argsort(kind="stable")  # NaN sorts last.
    if np.count_nonzero(owners[1:] == owners[:-1]):
        best = best.take(np.sort(np.unique(owners.take(best), return_index=True)[1]))
    ranks = ranks.take(best) + 0.0  # Adding zero turns -0.0 into 0.0.
    unranked = int(np.count_nonzero(np.isnan(ranks)))
    best = best[: len(best) - unranked]
    ces = keys.take(owners.take(best)).tolist()
    return Matches(ces, ranks[: len(best)].tolist(), rows.take(best), unranked)


def select(job: JdlJob, matches: Matches, seed: str) -> Iterator[MatchedCE]:
    """The order in which to try the CEs. The first is gLite's choice, with the seed for its dice.

    Each CE draws its own number, so that one CE coming or going does not reorder the others.
    """

    def draw(matched: MatchedCE) -> float:
        digest = blake2b(f"{seed}\0{matched.ce}".encode(), digest_size=6).digest()
        return (int.from_bytes(digest) + 0.5) / 2**48

    if (factor := job.fuzzy_factor) is None:
        for _, tied in groupby(matches, lambda matched: matched.rank):
            yield from sorted(tied, key=draw)
        return
    mean = sum(matched.rank / len(matches) for matched in matches)

    def arrival(matched: MatchedCE) -> float:
        """Of exponential waits, the shortest falls to each in proportion to its rate."""
        weight = math.atan((matched.rank - mean) * factor) + math.pi / 2
        return -math.log(draw(matched)) / weight if weight > 0 else math.inf

    yield from sorted(matches, key=arrival)
