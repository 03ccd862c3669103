"""Building a suffix-array model."""
