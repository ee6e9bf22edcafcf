"""Changes to a fabric."""

from streams.topic import Event, Name, Topic


class Change(Event):
    fabric: Name


CHANGES = Topic[Change](
    "fabric.changes", Change, ("fabric",), "Changes to each fabric, and checkpoints of it."
)
