"""The log: embedded, or on Apache Kafka."""
