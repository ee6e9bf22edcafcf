"""The `usage` consumer, and the reports from its tables."""
