"""Spelling correction and phrase completion, with candidates from the model's vocabulary."""
