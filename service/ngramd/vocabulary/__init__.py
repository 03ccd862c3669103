"""The mapping between tokens and ids."""
