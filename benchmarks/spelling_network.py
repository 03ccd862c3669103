"""Fitting the corrector's network to labelled choices, by conditional maximum likelihood."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ngramd.common.arrays import BoolArray, Float32Array, Int64Array
from ngramd.spelling.choices import NO_ROW
from ngramd.spelling.corrector import Corrector
from ngramd.spelling.features import FEATURE_NAMES, FEATURES
from ngramd.spelling.network import StoredNetwork
from ngramd.training.error_model.alignment import AlignedText
from ngramd.training.error_model.feature_weights import label_choices

# Most groups are right words whose replacements all have low odds. Only a sample of them is kept.
EASY_LOG_ODDS, EASY_SAMPLING_RATE = -2.0, 0.06
HIDDEN_SIZES = (64, 32)
EPOCH_COUNT, BATCH_GROUPS = 12, 512
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.2
INPUT_NOISE = 0.08  # in standard deviations; it keeps the network from memorizing single words
# The treebank annotates no missing space, so those in its text count as evidence against splits.
SPLIT_WEIGHT = 5.0
# Where nouns have capitals, names are a large share of the synthetic text's non-words. This weight
# assumes text with more misspelled nouns, so that a noun one edit away is not taken for a name.
NOUN_WEIGHT = 10.0
RANGE_QUANTILE = 1e-4


class Sample(NamedTuple):
    """Groups of replacements. The typed word of each, whose score is 0, has no row."""

    features: Float32Array
    is_right: BoolArray  # by row
    group_sizes: Int64Array
    group_weights: Float32Array
    group_folds: Int64Array


def collect_sample(
    correctors: Sequence[Corrector], passages: Iterable[tuple[AlignedText, int, float]]
) -> Sample:
    """Return the groups of `passages`, each a text, its index in `correctors` and its weight."""
    rng, parts = np.random.default_rng(0), []
    for text, fold, weight in passages:
        for choices, right_rows in label_choices(correctors[fold], text):
            features, starts = choices.features, choices.group_starts
            fields = features.view(FEATURES)[:, 0]
            cloze_odds = fields["cloze_association"] - fields["typed_cloze_association"]
            cloze_odds += fields["typed_rarity"] - fields["total_rarity"]
            odds = np.where(fields["has_cloze_model"], cloze_odds, -np.inf)
            odds = np.maximum(odds, fields["log_odds"]) - fields["channel_cost"]
            odds[starts] = -np.inf
            is_easy = (np.maximum.reduceat(odds, starts) < EASY_LOG_ODDS) & (right_rows == starts)
            rates = np.where(is_easy & (fields["typed_is_word"][starts] > 0), EASY_SAMPLING_RATE, 1)
            is_kept = (rng.random(len(starts)) < rates) & (right_rows != NO_ROW)
            sizes = np.diff(starts, append=len(features))
            rows = np.setdiff1d(np.flatnonzero(is_kept.repeat(sizes)), starts)
            weights = (weight / rates[is_kept]).astype(np.float32)
            is_right = right_rows.repeat(sizes)[rows] == rows
            folds = np.full(len(weights), fold)
            parts.append(Sample(features[rows], is_right, sizes[is_kept] - 1, weights, folds))
    return join_samples(parts)


def join_samples(samples: Sequence[Sample]) -> Sample:
    """Return the groups of all `samples`."""
    return Sample._make(map(np.concatenate, zip(*samples, strict=True)))


def fit_network(samples: Sequence[Sample], credit: str, seed: int = 0) -> StoredNetwork:
    """Return the network that gives the right rows of `samples` the highest probability."""
    import torch

    torch.manual_seed(seed)
    sample, rng = join_samples(samples), np.random.default_rng(seed)
    quantiles = np.quantile(sample.features[::7], [RANGE_QUANTILE, 1 - RANGE_QUANTILE], axis=0)
    minimums = np.minimum(quantiles[0], sample.features.min(axis=0).clip(min=0)).astype(np.float32)
    maximums = np.maximum(quantiles[1], sample.features.max(axis=0).clip(max=1)).astype(np.float32)
    features = sample.features.clip(minimums, maximums)
    means = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    scales = features.std(axis=0, dtype=np.float64).clip(min=0.4).astype(np.float32)
    inputs = torch.from_numpy((features - means) / scales)

    noise = torch.randn(100 * BATCH_GROUPS, len(FEATURE_NAMES))

    sizes = [len(FEATURE_NAMES), *HIDDEN_SIZES, 1]
    layers = [torch.nn.Linear(*pair) for pair in itertools.pairwise(sizes)]
    modules = [module for layer in layers for module in (layer, torch.nn.ReLU())]
    network = torch.nn.Sequential(*modules[:-1])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY)
    batch_count = len(sample.group_sizes) // BATCH_GROUPS
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, EPOCH_COUNT * batch_count, pct_start=0.1
    )
    group_starts = sample.group_sizes.cumsum() - sample.group_sizes
    _weight_scarce_errors(sample, group_starts)
    for _ in range(EPOCH_COUNT):
        for groups in np.array_split(rng.permutation(len(group_starts)), batch_count):
            counts = sample.group_sizes[groups]
            rows = (group_starts[groups] - counts.cumsum() + counts).repeat(counts)
            rows += np.arange(len(rows))
            row_groups = torch.from_numpy(np.arange(len(groups)).repeat(counts))
            batch = (
                inputs[rows]
                + INPUT_NOISE * noise[rng.integers(len(noise) - len(rows)) :][: len(rows)]
            )
            scores = network(batch)[:, 0].clamp(max=50)
            sums = torch.ones(len(groups)).index_add(0, row_groups, scores.exp())
            weights = torch.from_numpy(sample.group_weights[groups])
            right_scores = scores * torch.from_numpy(sample.is_right[rows])
            loss = weights @ sums.log() - weights[row_groups] @ right_scores
            optimizer.zero_grad()
            (loss / len(groups)).backward()
            optimizer.step()
            schedule.step()

    arrays = [(x.weight.detach().numpy().T, x.bias.detach().numpy()) for x in layers]
    first_weights = arrays[0][0] / scales[:, None]  # so that features need no standardization
    arrays[0] = first_weights, arrays[0][1] - means @ first_weights
    return StoredNetwork(
        credit,
        dict(zip(FEATURE_NAMES, _to_lists(np.column_stack([minimums, maximums])), strict=True)),
        [_to_lists(weights) for weights, _ in arrays],
        [_to_lists(biases) for _, biases in arrays],
    )


def _to_lists(array: Float32Array) -> list:
    return array.astype(np.float64).round(4).tolist()


def _weight_scarce_errors(sample: Sample, group_starts: Int64Array) -> None:
    """Multiply the weights of missing spaces by SPLIT_WEIGHT, and of nouns by NOUN_WEIGHT."""
    features = np.ascontiguousarray(sample.features).view(FEATURES)[:, 0]
    is_split = features["added_spaces"] > 0
    is_noun = (features["capitalizes_nouns"] * features["is_capitalized"] > 0) & ~is_split
    is_noun &= (features["typed_is_word"] == 0) & (features["edit_distance"] == 1)
    for is_scarce, weight in [(is_split, SPLIT_WEIGHT), (is_noun, NOUN_WEIGHT)]:
        groups = np.logical_or.reduceat(sample.is_right & is_scarce, group_starts)
        sample.group_weights[groups] *= weight


def write_network(network: StoredNetwork, path: Path) -> None:
    """Write `network` to `path` as JSON, with one line for each row of weights."""
    path.write_bytes(msgspec.json.encode(network).replace(b"],", b"],\n") + b"\n")
