"""Computing elements, and which of them suits a job."""
