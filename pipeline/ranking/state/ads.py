"""A CE, and the ads that stand for it in matchmaking, under GLUE 1.3's names."""

from dataclasses import dataclass
from typing import Any

from pipeline.ranking.events import CeState, QueueReport, in_minutes
from pipeline.ranking.state.cluster_view import WHOLE, ClusterView
from pipeline.ranking.state.hosts import HostCounts, HostPool
from pipeline.ranking.waits.model import WaitModel
from pipeline.site.clusters import AccessPolicy
from pipeline.site.slurm import MIB

Ad = dict[str, Any]

RULES = "GlueCEAccessControlBaseRule"
RESPONSE_TIME = "GlueCEStateEstimatedResponseTime"
WALL_LIMIT = "GlueCEPolicyMaxWallClockTime"
TOTAL_CPUS = "GlueCEInfoTotalCPUs"
NO_LIMIT = 999_999_999
MAX_KINDS = 100
"""Of a pool with more kinds of host than this, the commonest are matched."""


@dataclass(frozen=True, eq=False)
class Ce:
    id: str
    state: CeState | None
    """What it publishes, if it does."""
    home: ClusterView | None
    queue: str | None

    @property
    def cluster(self) -> str | None:
        return self.home.name if self.home else None

    @property
    def pool(self) -> HostPool | None:
        return self.home.pool(self.queue or WHOLE) if self.home else None

    @property
    def model(self) -> WaitModel | None:
        return self.home.model(self.queue or WHOLE) if self.home else None

    @property
    def host_counts(self) -> HostCounts:
        return pool.tally if (pool := self.pool) else HostCounts()

    @property
    def hosts(self) -> tuple[str, ...]:
        """Those whose capacity is known."""
        return pool.names if (pool := self.pool) else ()

    @property
    def max_wall_s(self) -> float | None:
        minutes = _number(self.own_ad(), WALL_LIMIT)
        return round(minutes * 60, 3) if minutes and 0 < minutes < NO_LIMIT else None

    @property
    def cores(self) -> float:
        return self.host_counts.millicores / 1000 or _number(self.own_ad(), TOTAL_CPUS) or 1

    def own_ad(self) -> Ad:
        """The configuration overrides what the CE publishes, and that what its scheduler says."""
        return _merged(self._from_scheduler(), self._published(), self._configured())

    def ads(self, *, for_vos: bool) -> list[Ad]:
        """One for each kind of host and, for jobs that name a VO, for each VO's view."""
        own, configured = self.own_ad(), self._configured()
        views = _viewed(own, self.state.views) if for_vos and self.state else [{}]
        published: list[Ad] = self.state.subclusters if self.state else []
        kinds = published or self._kinds()
        configured.pop(RULES, None)
        return [{**kind, **own, **view, **configured} for view in views for kind in kinds or [{}]]

    def _from_scheduler(self) -> Ad:
        ad: Ad = {"GlueCEUniqueID": self.id}
        if not self.home or not (pool := self.pool) or not (model := self.model):
            return ad
        if pool.names or not self.state:
            reported = self.home.queues.get(self.queue or WHOLE) or _OPEN
            ad |= {
                "GlueCEName": self.queue or self.home.name,
                "GlueCEHostingCluster": self.home.name,
                "GlueCEStateStatus": reported.status,
                WALL_LIMIT: in_minutes(reported.max_wall_s) or NO_LIMIT,
                "GlueCEPolicyMaxCPUTime": NO_LIMIT,
            }
        if pool.names:
            ad[TOTAL_CPUS] = pool.tally.millicores // 1000
            ad |= _free(pool.tally.free_millicores // 1000)
        if "jobs" in self.home.listed_ms:
            ad |= _job_counts(model.running.tasks, model.waiting.tasks)
        return ad

    def _published(self) -> Ad:
        if not (state := self.state):
            return {}
        stated = {
            "GlueCEStateStatus": state.status,
            RESPONSE_TIME: state.response_time_s and round(state.response_time_s),
            TOTAL_CPUS: state.total_cpus,
            WALL_LIMIT: in_minutes(state.max_wall_s),
            RULES: _rules(state.vos),
            "storage": {"CloseSEs": state.close_storage} if state.close_storage else None,
            **_free(state.free_slots),
            **_job_counts(state.running_jobs, state.waiting_jobs),
        }
        return _merged(_known(stated), state.attributes)

    def _configured(self) -> Ad:
        if not self.home:
            return {}
        queue = self.home.config.queues.get(self.queue or WHOLE)
        return _merged(_terms(self.home.config), _terms(queue) if queue else {})

    def _kinds(self) -> list[Ad]:
        return [
            {
                "GlueHostArchitectureSMPSize": capacity.millicores // 1000,
                "GlueHostMainMemoryRAMSize": capacity.ram_bytes // MIB,
                "GlueSubClusterLogicalCPUs": count * capacity.millicores // 1000,
                "HostGpus": capacity.gpus,
                **(host.report.attributes if host.report else {}),
            }
            for host, count in (self.pool.kinds[:MAX_KINDS] if self.pool else ())
            if (capacity := host.capacity)
        ]


_OPEN = QueueReport.model_construct()
_SPELLINGS = {name.lower(): name for name in (RULES, WALL_LIMIT, TOTAL_CPUS)}


def _merged(*ads: Ad) -> Ad:
    """A later value wins, in whichever letter case it is named."""
    named = {name.lower(): (name, value) for ad in ads for name, value in ad.items()}
    return {_SPELLINGS.get(key, name): value for key, (name, value) in named.items()}


def _known(ad: Ad) -> Ad:
    return {name: value for name, value in ad.items() if value is not None}


def _number(ad: Ad, name: str) -> float | None:
    value = ad.get(name)
    return value if isinstance(value, int | float) and value > 0 else None


def _free(slots: int | None) -> Ad:
    return {"GlueCEStateFreeCPUs": slots, "GlueCEStateFreeJobSlots": slots}


def _job_counts(running: int | None, waiting: int | None) -> Ad:
    return {
        "GlueCEStateRunningJobs": running,
        "GlueCEStateWaitingJobs": waiting,
        "GlueCEStateTotalJobs": None if running is None or waiting is None else running + waiting,
    }


def _rules(vos: list[str] | None) -> list[str] | None:
    if vos is None:
        return None
    rules = [vo if ":" in vo else f"VOMS:{vo}" if vo[0] == "/" else f"VO:{vo}" for vo in vos]
    return rules or ["DENY:*"]


def _terms(terms: AccessPolicy) -> Ad:
    stated = {
        "GlueCEStateStatus": terms.status,
        WALL_LIMIT: in_minutes(terms.max_time),
        RULES: _rules(terms.vos),
    }
    return _merged(_known(stated), terms.attributes)


def _listed(rules: Any) -> list[str]:
    return [str(rule) for rule in (rules if isinstance(rules, list) else [rules]) if rule]


def _viewed(own: Ad, views: list[Ad]) -> list[Ad]:
    """Each view, for the CE's VOs that it names; then the CE as it is, for its other VOs."""

    def subject(rule: str) -> str:
        return rule.lower().replace(" ", "").removeprefix("vo:")

    rules = _listed(own.get(RULES))
    denials = [rule for rule in rules if subject(rule).startswith("deny:")]
    granted = {subject(rule): rule for rule in rules if rule not in denials}
    others, overlays = dict(granted), []
    for view in map(_merged, views):
        named = _listed(view.get(RULES))
        denied = [rule for rule in named if subject(rule).startswith("deny:")]
        if shared := [rule for rule in named if subject(rule) in granted or not rules]:
            overlays.append(view | {RULES: list(dict.fromkeys(shared + denied + denials))})
            for rule in shared:
                others.pop(subject(rule), None)
    if not overlays or not rules:
        return [*overlays, {}]
    return overlays + ([{RULES: [*others.values(), *denials]}] if others else [])
