"""Our own probes: the agent, and the sweeps that drive agents."""
