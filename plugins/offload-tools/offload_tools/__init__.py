"""The commands that do a job with the core, and do not just show it: `run` and `doctor`."""
