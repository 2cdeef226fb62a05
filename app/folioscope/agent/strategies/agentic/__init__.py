"""For a reader that follows long prompts and chooses its own actions."""
