"""Commands for jobs, usage and exports."""

import typer

commands = typer.Typer()
