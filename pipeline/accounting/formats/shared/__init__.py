"""What the formats share: splitting text, tables, JSON and XML, and normalising their values."""
