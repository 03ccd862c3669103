"""Searches for the best paths through slots, word lattices and CTC emissions."""
