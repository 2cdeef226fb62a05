"""Application services, shared by the API, the CLI and the workers."""
