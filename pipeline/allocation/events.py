"""Allocation requests."""

from streams.topic import Event, Name, Topic


class Request(Event):
    id: Name


REQUESTS = Topic[Request](
    "allocation.requests", Request, ("id",), "Requests to allocate, renew, resize or release."
)
