"""Live producers, and the files, commands and brokers that they read."""
