"""Values, events, errors and protocols. Nothing here does I/O."""
