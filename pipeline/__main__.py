"""`python -m pipeline` is the `gridtide` command."""

from pipeline.cli.main import main

main()
