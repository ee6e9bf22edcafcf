"""What a task instance needs, or a host offers."""

from dataclasses import dataclass, field, replace

from pipeline.site.units import format_size

Amounts = tuple[int, int, int, int]
"""A resource's RAM, disk, millicores and GPUs."""


@dataclass(frozen=True)
class Resource:
    """Whole bytes, millicores and GPUs. The id labels it and takes no part in equality."""

    ram_bytes: int = 0
    disk_bytes: int = 0
    millicores: int = 0
    gpus: int = 0
    id: str | None = field(default=None, compare=False)

    def with_ram(self, ram_bytes: int) -> "Resource":
        return replace(self, ram_bytes=ram_bytes)

    def padded(self, share: float) -> "Resource":
        """With that share more RAM, disk and CPU. GPUs come whole, and get none."""
        if not share:
            return self
        ram, disk, cpu = (amount + round(amount * share) for amount in self.amounts()[:3])
        return replace(self, ram_bytes=ram, disk_bytes=disk, millicores=cpu)

    def amounts(self) -> Amounts:
        return self.ram_bytes, self.disk_bytes, self.millicores, self.gpus

    def __str__(self) -> str:
        parts = (
            self.millicores and f"{self.millicores / 1000:g} CPU",
            self.ram_bytes and f"{format_size(self.ram_bytes)} RAM",
            self.disk_bytes and f"{format_size(self.disk_bytes)} disk",
            self.gpus and f"{self.gpus} GPU",
        )
        return ", ".join(part for part in parts if part) or "nothing"


def millicores(cores: float) -> int:
    """The least share of a core still counts."""
    return max(1, round(cores * 1000)) if cores else 0
