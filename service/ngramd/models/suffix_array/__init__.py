"""Unbounded n-grams: counts of any length, read from a suffix array at query time."""
