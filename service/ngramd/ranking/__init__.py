"""Ranking n-best lists by a weighted sum of features."""
