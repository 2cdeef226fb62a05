"""Reads PDF pages and their visible words."""
