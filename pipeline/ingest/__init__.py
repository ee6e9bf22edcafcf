"""Recognise a file, and read it into events."""
