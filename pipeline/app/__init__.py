"""The only wiring: configuration, topics, formats, roles, and queries across areas."""
