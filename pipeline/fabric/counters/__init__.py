"""Port counters: their events, and how they are kept and read."""
