"""Commands for allocations and budgets."""

import typer

commands = typer.Typer()
