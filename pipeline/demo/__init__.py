"""A simulated site, sent through the real pipeline."""
