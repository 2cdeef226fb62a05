"""Metadata of whole collections: its keys and values, and CSV manifests."""
