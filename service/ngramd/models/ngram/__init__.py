"""Count-based n-gram models in quantized hash tables."""
