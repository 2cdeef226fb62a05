"""Claiming, running and retrying queued jobs."""
