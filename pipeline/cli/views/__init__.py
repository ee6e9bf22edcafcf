"""How answers look to a person, and the exit status that they cause."""

from pipeline.cli.views import accounting, allocation, fabric, nettest, ranking, system

__all__ = ["accounting", "allocation", "fabric", "nettest", "ranking", "system"]
