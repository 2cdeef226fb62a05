"""Converts Office files to PDF."""
