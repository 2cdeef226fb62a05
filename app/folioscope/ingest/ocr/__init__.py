"""Recognizes the text in page images."""
