"""Network tests: probes, other tools' results, and who is slow."""
