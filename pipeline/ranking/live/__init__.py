"""Poll schedulers and information systems."""
