"""Operations on one text or context: probability, perplexity, prediction and generation."""
