"""Decodes and parses plain text, Markdown and CSV, and typesets blocks as PDF."""
