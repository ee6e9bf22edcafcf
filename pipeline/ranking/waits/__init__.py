"""Predict how long a job will wait."""
