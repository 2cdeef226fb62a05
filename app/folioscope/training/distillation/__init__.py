"""Collects a teacher's successful episodes as training data."""
