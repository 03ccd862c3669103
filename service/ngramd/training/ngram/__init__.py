"""Counting n-grams and estimating their probabilities, one partition at a time."""
