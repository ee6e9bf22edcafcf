"""Commands for network tests."""

import typer

commands = typer.Typer()
