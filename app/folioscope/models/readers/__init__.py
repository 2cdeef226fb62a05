"""Vision-language models, in process or behind a server."""
