"""Bengio's feed-forward model: trained with PyTorch, served with NumPy."""
