"""How a reader is asked. A policy gets one from the factory, and never imports it."""
