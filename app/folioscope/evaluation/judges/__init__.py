"""Decides whether an answer matches its reference."""
