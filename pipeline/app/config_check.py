"""What a valid configuration amounts to, without its secrets."""

from pipeline.app.config.model import Config
from pipeline.app.migrations import MIGRATIONS
from pipeline.app.wiring import sources
from streams.store.database import Store


def summarise(config: Config) -> list[dict[str, str]]:
    kafka = config.kafka
    if kafka.tls:
        kafka.tls.context("kafka.tls")
    guards = [name for name, guard in (("TLS", kafka.tls), ("SASL", kafka.sasl)) if guard]
    on_kafka = [f"Kafka at {kafka.bootstrap_servers}", f"topics {kafka.topic_prefix}*", *guards]
    facts = [
        ("file", str(config.file or "none")),
        (
            "log",
            ", ".join(on_kafka) if kafka.bootstrap_servers else f"embedded, in {config.data_dir}",
        ),
        ("store", Store(config.data_dir, config.store, MIGRATIONS).place("*")),
        ("timezone", config.timezone),
    ]
    for name, cluster in config.clusters.items():
        hosts = len(cluster.capacities())
        facts.append(("cluster", f"{name}: {hosts:,} hosts listed, {config.zone_of(name)}"))
    facts += [("source", source.name) for source in sources(config)]
    return [{"setting": setting, "value": value} for setting, value in facts]
