"""Reads email in MIME and Outlook format."""
