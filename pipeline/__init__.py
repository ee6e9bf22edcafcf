"""gridtide's areas, and the application that wires them together."""
