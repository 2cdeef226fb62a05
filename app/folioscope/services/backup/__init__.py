"""Writing and restoring backups."""
