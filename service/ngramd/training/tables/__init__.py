"""Converting an estimated model to hash tables, and back."""
