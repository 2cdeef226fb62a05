"""Loads questions with reference answers."""
