"""Uploading, ingesting, updating and deleting documents."""
