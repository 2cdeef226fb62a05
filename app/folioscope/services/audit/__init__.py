"""The signed audit log, its verification, and evidence bundles."""
