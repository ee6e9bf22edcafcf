"""What is known of the CEs, their hosts and their jobs."""
