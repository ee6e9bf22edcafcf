"""Event machinery that knows nothing of HPC: logs, stores, workers, replay and sources."""
