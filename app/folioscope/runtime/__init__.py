"""The composition root: builds all clients and services from the settings."""
