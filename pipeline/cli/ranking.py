"""Commands for ranking."""

import typer

commands = typer.Typer()
