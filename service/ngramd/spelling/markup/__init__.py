"""Extracting the prose of a document, and mapping its corrections back to the source."""
