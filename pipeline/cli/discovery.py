"""The commands that ask a live fabric, and show its counters."""

import typer

commands = typer.Typer()
