"""Batch accounting: job records, usage, charges and exports."""
