"""Fitting the weights of ranking and decoding to reference transcripts."""
