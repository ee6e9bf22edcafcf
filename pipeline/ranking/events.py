"""CE states and rankings."""

from streams.topic import Event, Name, Topic


class CeState(Event):
    ce: Name


CE_STATE = Topic[CeState]("ce.state", CeState, ("ce",), "What each CE says of itself.")


class Ranking(Event):
    profile: Name


RANKINGS = Topic[Ranking](
    "ce.rankings",
    Ranking,
    ("profile",),
    "The matching CEs of each job profile, best first.",
    state=True,
)
