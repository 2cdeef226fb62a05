"""Accepting, answering, reviewing, replaying and exporting questions."""
