"""Estimating what adaptation costs on general text, and limiting the weight of the new text by it.

The base's corpus is not available, so sentences sampled from the base represent general text. They
suit the base better than real text does, so the estimate tends to exceed the real loss.
"""

import math

from ngramd.base_model import BaseModel
from ngramd.mixture import Mixture
from ngramd.model import Model

MIN_SAMPLE_TOKENS, MAX_SAMPLE_TOKENS = 1_000, 20_000
SENTENCES_PER_CALL, MAX_SENTENCE_TOKENS = 25, 200
MAX_PERPLEXITY_RATIO = 1.8  # below 2, because the merged model only approximates the mixture
SMALL_CORPUS_NGRAMS = 2_000
BISECTION_STEPS = 12


def sample_general_texts(base: Model) -> list[str]:
    """Return sentences sampled from `base` with fixed seeds: a token for each of its n-grams.

    The number of tokens is clipped to the range from MIN_SAMPLE_TOKENS to MAX_SAMPLE_TOKENS.
    """
    sample_size = min(max(sum(base.info.ngrams), MIN_SAMPLE_TOKENS), MAX_SAMPLE_TOKENS)
    texts: list[str] = []
    token_count = 0
    while token_count < sample_size:
        generation = base.generate(
            samples=SENTENCES_PER_CALL, max_tokens=MAX_SENTENCE_TOKENS, seed=len(texts)
        )
        batch = [sample.text for sample in generation.samples]
        token_count += max(base.pooled_perplexity(batch).tokens, len(batch))
        texts += batch
    return texts


def compute_ratio_limit(ngram_count: int) -> float:
    """Return the factor by which a corpus may raise the perplexity of general text.

    That is MAX_PERPLEXITY_RATIO ^ sqrt(n / (n + SMALL_CORPUS_NGRAMS)), where n is `ngram_count`,
    its distinct n-grams of one order. A few lines say little about the text to be scored, however
    well they predict each other.
    """
    exponent = math.sqrt(ngram_count / (ngram_count + SMALL_CORPUS_NGRAMS))
    return math.pow(MAX_PERPLEXITY_RATIO, exponent)


def limit_corpus_weight(mixture: Mixture, general_texts: list[str]) -> Mixture:
    """Return `mixture`, of a base and a corpus's model, with at most the latter's present weight.

    The weight is lowered until the perplexity of `general_texts` is within `compute_ratio_limit`.
    """
    base, corpus = mixture.models
    ratio_limit = compute_ratio_limit(max(corpus.info.ngrams))
    limit = ratio_limit * _compute_perplexity(base, general_texts)
    if _compute_perplexity(mixture, general_texts) <= limit:
        return mixture

    def reweight_mixture(weight: float) -> Mixture:
        return Mixture(mixture.models, [1 - weight, weight], union=mixture.union)

    # No word of the base loses more than the factor 1 - weight, so `low` is within the limit.
    high = mixture.weights[corpus.name]
    low = min(1 - 1 / ratio_limit, high)
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        if _compute_perplexity(reweight_mixture(middle), general_texts) <= limit:
            low = middle
        else:
            high = middle
    return reweight_mixture(low)


def _compute_perplexity(model: BaseModel, texts: list[str]) -> float:
    return model.pooled_perplexity(texts).perplexity or math.inf
