"""The adapters for a Qdrant server and for Qdrant's embedded engine."""
