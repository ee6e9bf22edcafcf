"""What tests and benchmarks share: real servers, scratch sites and simulated input."""
