"""What is booked, on which hosts, and who waits."""
