"""Repairs a text layer where it differs from the rendered page."""
