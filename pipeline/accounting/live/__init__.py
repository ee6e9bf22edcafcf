"""Live sources of job records: followed files, polled sacct, and Slurm's own topic."""
