"""Builds and renders the evaluation report."""
