"""Fitting the corrector's error model to pairs of noisy and correct text."""
