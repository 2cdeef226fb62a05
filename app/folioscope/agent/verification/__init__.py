"""Locates, cites and verifies claims, and derives an answer's status from their verdicts."""
