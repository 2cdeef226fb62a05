"""API keys, sessions, and what each principal may see."""
