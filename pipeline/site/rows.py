"""What a query returns."""

from typing import Any

Row = dict[str, Any]
