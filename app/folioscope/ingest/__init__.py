"""Extracts pages, with their words and bounding boxes, from document files."""
