"""Commands for the fabric and host health."""

import typer

commands = typer.Typer()
