"""Filtering of a corpus by the perplexity of its records."""
