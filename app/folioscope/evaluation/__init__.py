"""Evaluates policies on questions with reference answers."""
