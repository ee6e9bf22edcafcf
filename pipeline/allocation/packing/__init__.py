"""The fewest identical hosts for a whole set of tasks: vector bin packing."""
