"""What a task instance needs, or a host offers."""

from dataclasses import dataclass, field, replace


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

    def amounts(self) -> tuple[int, int, int, int]:
        return self.ram_bytes, self.disk_bytes, self.millicores, self.gpus
