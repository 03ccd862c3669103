"""Fitting the network of `models.neural.network`. Only this module imports PyTorch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from ngramd.common.arrays import Array, Float32Array, Float64Array, Int32Array
from ngramd.common.parallel import Workers
from ngramd.models.neural.network import PADDING_ID, Shape
from ngramd.vocabulary.vocabulary import BOS

MAX_BATCH_SIZE, MIN_BATCH_SIZE, MIN_EPOCH_STEPS = 1_024, 16, 500
LEARNING_RATE, WARM_UP_STEPS = 6e-3, 100
DECAY_PER_EPOCH = 1.2  # a weight with no gradient decays by e^-1.2 an epoch, at the full rate
DROPOUT_THRESHOLD = 56  # of each 256 inputs and hidden units
TRUNCATED_FRACTION = 0.03  # of the windows, to learn scoring without `<s>`
NEGATIVE_SAMPLE_COUNT = 512  # the words that approximate the softmax denominator


class Examples(NamedTuple):
    windows: Int32Array
    ids: Int32Array  # the token after each; never `<s>`


class FittedNetwork(NamedTuple):
    parameters: dict[str, Float32Array]  # by the names of the fields of Weights
    epochs: int  # the number of epochs that produced them
    heldout_perplexity: float | None


class FeedForwardLM(nn.Module):
    def __init__(self, shape: Shape, unigram_probs: Float64Array, rng: np.random.Generator) -> None:
        """Initialize the network to predict approximately `unigram_probs`."""
        super().__init__()
        size, input_size = shape.embedding_size, (shape.order - 1) * shape.embedding_size

        def create_uniform_parameter(
            row_count: int, column_count: int, bound: float
        ) -> nn.Parameter:
            return _create_parameter(rng.uniform(-bound, bound, (row_count, column_count)))

        self.embeddings = create_uniform_parameter(len(unigram_probs) + 1, size, 0.17)
        self.hidden = create_uniform_parameter(shape.hidden_size, input_size, input_size**-0.5)
        self.projection = create_uniform_parameter(size, shape.hidden_size, shape.hidden_size**-0.5)
        self.hidden_bias = _create_parameter(np.zeros(shape.hidden_size))
        self.output_bias = _create_parameter(np.log(unigram_probs))

    def forward(self, windows: Tensor) -> Tensor:
        """Return the log probability of every word, with one row for each of `windows`."""
        features = self.compute_features(self.embeddings[windows].flatten(1))
        logits = torch.addmm(self.output_bias, features, self.embeddings[:PADDING_ID].T)
        logits[:, BOS] = -math.inf
        return logits.log_softmax(1)

    def compute_features(self, inputs: Tensor, dropout: torch.Generator | None = None) -> Tensor:
        inputs = _apply_dropout(inputs, dropout)
        hidden = torch.addmm(self.hidden_bias, inputs, self.hidden.T).tanh()
        return _apply_dropout(hidden, dropout) @ self.projection.T


def fit_network(
    training: Examples,
    heldout: Examples | None,
    vocabulary_size: int,
    shape: Shape,
    epochs: int,
    seed: int,
    workers: Workers,
) -> FittedNetwork:
    """Return the parameters after at most `epochs` passes over `training`.

    The learning rate decays linearly to 0. If the perplexity of `heldout` stops improving, it
    decays within one more epoch, and the best parameters are returned.
    """
    with _configure_torch(workers):
        trainer = Trainer(training, vocabulary_size, shape, seed)
        rate, last_epoch, best_perplexity, best_epoch, best_network = 1.0, epochs, math.inf, 0, None
        bar = tqdm(
            desc="Training",
            total=epochs * len(training.ids),
            unit=" tokens",
            unit_scale=True,
            disable=not workers.progress,
        )
        with bar:
            for epoch in range(1, epochs + 1):
                rates = rate, (rate := rate * (last_epoch - epoch) / (last_epoch - epoch + 1))
                for token_count in trainer.run_epoch(*rates):
                    bar.update(token_count)
                perplexity = trainer.compute_perplexity(heldout) if heldout else math.inf
                if heldout:
                    bar.set_postfix_str(f"epoch {epoch}: held-out perplexity {perplexity:.1f}")
                if best_network is None or perplexity <= best_perplexity:
                    best_perplexity = perplexity
                    best_epoch = epoch
                    best_network = deepcopy(trainer.network)
                else:
                    last_epoch = min(last_epoch, epoch + 1)
                if epoch == last_epoch:
                    break
    assert best_network is not None
    parameters = {name: value.cpu().numpy() for name, value in best_network.state_dict().items()}
    return FittedNetwork(parameters, best_epoch, best_perplexity if heldout else None)


class Trainer:
    """A trainer that fits the network with AdamW on a sampled softmax loss.

    A step estimates the softmax denominator from the target word and negative samples, each
    weighted by the inverse of its sampling probability. The most frequent words are always sampled.
    """

    def __init__(self, examples: Examples, vocabulary_size: int, shape: Shape, seed: int) -> None:
        self._examples, self._rng, self._step_count = examples, np.random.default_rng(seed), 0
        self._device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self._dropout = torch.Generator(self._device).manual_seed(seed)
        counts = np.bincount(examples.ids, minlength=vocabulary_size).astype(np.float64) + 0.5
        self.network = FeedForwardLM(shape, counts / counts.sum(), self._rng).to(self._device)
        sampling_probs = _compute_sampling_probs(counts)
        self._log_sampling_probs = self._to_tensor(np.log(sampling_probs, dtype=np.float32))
        sampling_probs[BOS] = 0
        self._bounds = np.append(0, sampling_probs.cumsum())
        self._batch_size = min(
            max(len(examples.ids) // MIN_EPOCH_STEPS, MIN_BATCH_SIZE), MAX_BATCH_SIZE
        )
        decay = DECAY_PER_EPOCH / max(len(examples.ids) / self._batch_size, MIN_EPOCH_STEPS)
        self._optimizer = torch.optim.AdamW(
            [
                {"params": [values], "weight_decay": decay / LEARNING_RATE * (values.ndim == 2)}
                for values in self.network.parameters()
            ],
            betas=(0.9, 0.99),
            fused=True,
        )

    def run_epoch(self, first_rate: float, last_rate: float) -> Iterator[int]:
        """Train for one epoch, and yield the size of each batch.

        The learning rate, as a multiple of LEARNING_RATE, changes linearly from `first_rate` to
        `last_rate`.
        """
        windows, ids = self._examples
        permutation = self._rng.permutation(len(ids))
        for first in range(0, len(ids), self._batch_size):
            batch = permutation[first : first + self._batch_size]
            self._step_count += 1
            rate = first_rate + (last_rate - first_rate) * first / len(ids)
            for group in self._optimizer.param_groups:
                group["lr"] = LEARNING_RATE * min(rate, self._step_count / WARM_UP_STEPS)
            self._optimizer.zero_grad()
            torch.autograd.backward(
                self._compute_loss(self._truncate_windows(windows[batch]), ids[batch])
            )
            self._optimizer.step()
            yield len(batch)

    @torch.no_grad()
    def compute_perplexity(self, examples: Examples) -> float:
        total = 0.0
        for first in range(0, len(examples.ids), 256):
            windows, ids = (self._to_tensor(part[first : first + 256]).long() for part in examples)
            total += self.network(windows).gather(1, ids[:, None]).sum().item()
        return math.exp(-total / len(examples.ids))

    def _truncate_windows(self, windows: Int32Array) -> Int32Array:
        row_count, width = windows.shape
        is_truncated = self._rng.random(row_count) < TRUNCATED_FRACTION
        lengths = np.where(is_truncated, self._rng.integers(width, size=row_count), width)
        return np.where(np.arange(width) < lengths[:, None], windows, PADDING_ID)

    def _compute_loss(self, windows: Int32Array, ids: Int32Array) -> Tensor:
        network = self.network
        sampled_ids = np.flatnonzero(np.diff(np.floor(self._bounds + self._rng.random())))
        # One lookup, since each makes a gradient as large as the table.
        rows = np.concatenate([windows.reshape(-1) % len(network.embeddings), ids, sampled_ids])
        embeddings = network.embeddings.index_select(0, self._to_tensor(rows))
        inputs, targets, negative_samples = torch.split(
            embeddings, [windows.size, len(ids), len(sampled_ids)]
        )
        features = network.compute_features(inputs.view(len(ids), -1), self._dropout)
        target_ids, negative_ids = self._to_tensor(ids).long(), self._to_tensor(sampled_ids)
        target_logits = (features * targets).sum(1) + network.output_bias[target_ids]
        bias = network.output_bias[negative_ids] - self._log_sampling_probs[negative_ids]
        logits = torch.addmm(bias, features, negative_samples.T)
        indices = sampled_ids.searchsorted(ids) % len(sampled_ids)
        # A target is not its own negative sample.
        duplicates = np.flatnonzero(sampled_ids[indices] == ids)
        logits[self._to_tensor(duplicates), self._to_tensor(indices[duplicates])] = -math.inf
        return -torch.cat([target_logits[:, None], logits], 1).log_softmax(1)[:, 0].mean()

    def _to_tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def _compute_sampling_probs(counts: Float64Array) -> Float64Array:
    """Return each word's sampling probability, proportional to `counts ** 0.75` and at most 1."""
    weights, sampling_probs = counts**0.75, np.zeros(len(counts))
    scale = NEGATIVE_SAMPLE_COUNT / weights.sum()
    for _ in range(30):
        sampling_probs = np.minimum(scale * weights, 1)
        scale *= NEGATIVE_SAMPLE_COUNT / sampling_probs.sum()
    return sampling_probs


def _apply_dropout(values: Tensor, generator: torch.Generator | None) -> Tensor:
    """Return `values` after dropout, or unchanged if `generator` is None.

    It draws eight random bytes at a time, because PyTorch's dropout takes a fifth of a CPU step.
    """
    if generator is None:
        return values
    noise = values.new_empty(values.numel() // 8 + 1, dtype=torch.int64)
    noise.random_(-(2**63), None, generator=generator)
    mask = noise.view(torch.uint8)[: values.numel()].view(values.shape) >= DROPOUT_THRESHOLD
    return values * (mask.view(torch.uint8).float() * (256 / (256 - DROPOUT_THRESHOLD)))


def _create_parameter(values: Float64Array) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(values.astype(np.float32)))


@contextmanager
def _configure_torch(workers: Workers) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_flush_denormal(True)  # rare words' momentum decays to denormals, which are slow
    torch.set_num_threads(workers.threads or threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)
