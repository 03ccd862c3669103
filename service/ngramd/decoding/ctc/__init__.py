"""CTC beam search, with the language model fused into the search."""
