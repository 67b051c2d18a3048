"""Doing runs: processes, progress and resuming."""
