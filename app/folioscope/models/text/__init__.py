"""The reranker, the span reader and their encoders."""
