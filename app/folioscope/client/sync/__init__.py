"""Synchronizes a collection with a directory or a bucket."""

from folioscope.client.sync.engine import SyncOptions, SyncResult, sync_collection
from folioscope.client.sync.ingestion import IngestProgress

__all__ = ["IngestProgress", "SyncOptions", "SyncResult", "sync_collection"]
