"""What accounts are granted, and what they have left."""
