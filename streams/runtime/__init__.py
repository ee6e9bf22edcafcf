"""A consumer's batches: their transaction, their journal, and how far they lag."""
