"""Process pools, lazy values and periodic tasks."""
