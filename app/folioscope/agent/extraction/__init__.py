"""Extracts typed data that follows a JSON Schema."""
