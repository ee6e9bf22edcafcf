"""What the log has been given before, so that new settings do not make new jobs of old ones."""
