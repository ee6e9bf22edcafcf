"""Run the journal again, and move a log to a file and back."""
