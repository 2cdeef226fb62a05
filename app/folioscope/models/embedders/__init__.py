"""Models that compute page and query vectors."""
