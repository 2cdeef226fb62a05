"""Searching, and building the index."""
