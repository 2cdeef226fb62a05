"""Database queries, one module per subject."""
