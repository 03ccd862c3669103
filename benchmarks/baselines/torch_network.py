"""A neural model's weights in PyTorch, scoring all the tokens of a list in one forward pass."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding, linear

import ngramd
from ngramd.vocabulary.vocabulary import BOS, EOS, UNK


class Batch(NamedTuple):
    windows: Tensor
    targets: Tensor
    text_indices: Tensor  # by token
    text_count: int


class TorchNetwork:
    def __init__(self, model: ngramd.Model) -> None:
        weights = model.language_model.weights
        self._embeddings, self._hidden, self._projection = (
            torch.tensor(matrix.dequantize_rows()) for matrix in weights[:3]
        )
        self._hidden_bias, self._output_bias = map(torch.tensor, weights[3:])
        self._ids = {word: index for index, word in enumerate(model.vocabulary())}
        self._window_length = model.info.order - 1

    def encode_texts(self, texts: list[str]) -> Batch:
        rows = []
        for index, text in enumerate(texts):
            window = [BOS] + [len(self._ids)] * (self._window_length - 1)
            for token in [*(self._ids.get(word, UNK) for word in text.split()), EOS]:
                rows.append((window, token, index))
                window = [token, *window[:-1]]
        return Batch(*map(torch.tensor, zip(*rows, strict=True)), len(texts))

    @torch.inference_mode()
    def score_batch(self, batch: Batch) -> list[float]:
        inputs = embedding(batch.windows, self._embeddings).flatten(1)
        features = linear(linear(inputs, self._hidden, self._hidden_bias).tanh_(), self._projection)
        logits = linear(features, self._embeddings[:-1], self._output_bias)
        losses = cross_entropy(logits, batch.targets, reduction="none")
        return (
            torch.zeros(batch.text_count)
            .index_add_(0, batch.text_indices, losses, alpha=-1)
            .tolist()
        )
