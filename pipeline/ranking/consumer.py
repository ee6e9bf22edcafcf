"""The `rank` consumer: it keeps the view of the CEs, and ranks the standing profiles."""

import logging

import orjson
import sqlalchemy as sa

from pipeline.accounting.events import USAGE
from pipeline.ranking.events import RANKINGS
from pipeline.ranking.jdl.job import JdlJob
from pipeline.ranking.jdl.parser import jobs_of
from pipeline.ranking.match.matchmaker import NO_MATCHES, Matches
from pipeline.ranking.settings import RankConfig
from pipeline.ranking.state.records import PUBLISHED, VIEW
from pipeline.ranking.state.view import CeView
from pipeline.site.events import ALLOCATIONS
from streams.consumer import Batch
from streams.errors import BadInput
from streams.runtime.journal import digest
from streams.store.state import KeyedState
from streams.topic import MAX_EVENT_BYTES, ProducerBatch

logger = logging.getLogger(__name__)


class RankConsumer:
    def __init__(self, config: RankConfig, db: sa.Connection) -> None:
        self._view = CeView(config, db, VIEW)
        self._max_matches = config.ranking.max_matches
        self._jobs = {
            name: jobs_of(profile.jdl, profile.vo)[0]
            for name, profile in sorted(config.ranking.standing().items())
        }
        self._published = KeyedState[str, str](
            PUBLISHED, db.execute(sa.select(*PUBLISHED.c["profile", "digest"])).all()
        )

    def apply(self, batch: Batch, db: sa.Connection) -> int | None:
        view = self._view
        view.apply(batch, db, batch.events(USAGE), batch.events(ALLOCATIONS))
        keys, values = [], []
        # A profile that has left the configuration ends with an empty ranking.
        for name in sorted(self._jobs.keys() | self._published.keys()):
            matches = self._matches(name, job) if (job := self._jobs.get(name)) else NO_MATCHES
            listed = self._listed(matches)
            if (mark := digest([listed, b"%d" % len(matches)])) != self._published.get(name):
                self._published.put(name, mark)
                stamp = {"profile": name, "version": batch.version}
                ranking = {"matches": orjson.Fragment(listed), "matched": len(matches)}
                keys.append(name.encode())
                values.append(orjson.dumps({**stamp, "at_ms": batch.at_ms, **ranking}))
        self._published.save(db, lambda mark: {"digest": mark}, version=batch.version)
        batch.emit_encoded(ProducerBatch(RANKINGS, keys, values))
        return min(filter(None, (view.due_ms, view.placement_expiry_ms)), default=None)

    def _matches(self, name: str, job: JdlJob) -> Matches:
        try:
            return self._view.matches(job)
        except BadInput as error:
            logger.warning("profile %s cannot be ranked: %s", name, error)
            return NO_MATCHES

    def _listed(self, matches: Matches) -> bytes:
        """The best matches as JSON: as many as are wanted, and fit in an event."""
        rows = matches.best(self._max_matches)
        while len(text := orjson.dumps(rows)) > MAX_EVENT_BYTES - 4096:
            rows = rows[: len(rows) * 3 // 4]
        return text
