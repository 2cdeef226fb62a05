"""Erasing a document and everything derived from it."""
