"""Matchmaking, and its reasons."""
