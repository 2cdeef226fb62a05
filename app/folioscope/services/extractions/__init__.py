"""Extractions: the same typed questions for every document in a scope, as a table of stored answers."""
