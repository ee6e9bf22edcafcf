"""InfiniBand: topology, changes, discovery and counters."""
