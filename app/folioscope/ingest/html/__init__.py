"""Parses HTML into blocks. No script runs, and nothing is fetched."""
