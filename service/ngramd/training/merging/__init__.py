"""Static interpolation: writing a mixture of n-gram models as one model."""
