"""Decide where a request goes, and say why."""
