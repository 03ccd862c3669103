"""Training a feed-forward neural model."""
