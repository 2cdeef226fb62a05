"""Tokens, numbers, dates and the wording of questions."""
