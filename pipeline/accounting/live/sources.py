"""The live sources that the `accounting` section asks for."""

from functools import partial

from pipeline.accounting.settings import AccountingSettings
from pipeline.ingest.recognition import format_named
from pipeline.site.clusters import SiteConfig
from streams.errors import BadConfig
from streams.settings import KafkaSettings
from streams.sources.runner import Source


def sources(settings: AccountingSettings, site: SiteConfig, kafka: KafkaSettings) -> list[Source]:
    found = []
    for files in settings.follow:
        from pipeline.accounting.formats import FORMATS
        from pipeline.accounting.live.files import follow_files

        if files.format:
            format_named(files.format, FORMATS, "accounting.follow.format: ")
        found.append(Source(files.name, partial(follow_files, files, site), files.quiet_after))
    for poll in settings.sacct:
        from pipeline.accounting.live.sacct import poll_sacct

        found.append(Source(poll.name, partial(poll_sacct, poll, site), poll.quiet_after))
    for one in settings.jobcomp:
        from pipeline.accounting.live.jobcomp import read_jobcomp

        if not (broker := one.kafka or kafka).bootstrap_servers:
            raise BadConfig("accounting.jobcomp: name the broker in its kafka.bootstrap_servers")
        found.append(Source(one.name, partial(read_jobcomp, one, broker, site), one.quiet_after))
    return found
