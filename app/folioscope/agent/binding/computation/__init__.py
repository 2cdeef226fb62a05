"""Calculates over bound facts: differences, sums, ratios, extremes, counts and lists."""
