"""For a small reader that answers short questions. Code makes the decisions in between."""
