"""Train the built-in English cloze model, in about ten minutes on one core.

apt-get install wordnet-base
python -m benchmarks.cloze_training BOOKS.txt SOTU.txt
"""

import itertools
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.spelling_data import PACKAGE_DIRECTORY, read_technical_prose
from ngramd.io.text_files import read_lines
from ngramd.spelling.chunks import ends_sentence, split_chunk
from ngramd.spelling.cloze import (
    BOUNDARY_ID,
    CLASS_TOKENS,
    CLOZE_FILE_NAME,
    CONTEXT_RADIUS,
    MASK_ID,
    SKIPPED_ID,
    find_cloze_id,
)
from ngramd.spelling.dictionary_files import load_english_dictionary
from ngramd.spelling.word_trie import normalize_word

WORDNET_DIRECTORY = Path("/usr/share/wordnet")
MODERN_TEXT_COPIES = 2  # the books are ten times as long, and a century older
VOCABULARY_SIZE, MIN_WORD_COUNT = 24_000, 12
MAX_TARGET_FREQUENCY = 2e-3  # the occurrences of a more frequent word are subsampled to it

EMBEDDING_SIZE, HIDDEN_SIZES = 48, (160, 128)
STEP_COUNT, BATCH_SIZE, NEGATIVE_COUNT = 22_000, 2_048, 384
LEARNING_RATE, WEIGHT_DECAY = 8e-3, 0.01
NORMALIZATION_WEIGHT = 0.05  # of the squared log partition function, which inference omits
# Informal text lacks some terminators, and punctuated or wrapped text has masked context.
BOUNDARY_DROP_RATE, MASK_RATE = 0.03, 0.25


def read_wordnet_glosses() -> Iterator[str]:
    """Yield WordNet's definitions and examples, which have most of the modern words."""
    for path in sorted(WORDNET_DIRECTORY.glob("data.*")):
        for gloss in re.findall(r"\| (.*)", path.read_text("utf-8")):
            yield from (part.strip('" ') for part in gloss.split(";"))


def list_keys(chunk: str) -> list[str]:
    """Return the normalized pieces of `chunk`, as the corrector's slots have them."""
    keys = [normalize_word(piece.text) for piece in split_chunk(chunk)]
    return [*keys, CLASS_TOKENS[BOUNDARY_ID]] if ends_sentence(chunk) else keys


def select_vocabulary(chunk_counts: Counter[str]) -> list[str]:
    """Return the classes, and of the words in `chunk_counts` those that are most frequent today."""
    counts = Counter[str]()
    for chunk, count in chunk_counts.items():
        counts.update(dict.fromkeys(list_keys(chunk), count))
    keys = [key for key, count in counts.items() if count >= MIN_WORD_COUNT]
    entries = dict(zip(keys, load_english_dictionary().find_entries(keys), strict=True))
    words = [key for key in keys if entries[key].is_word]
    words.sort(key=lambda key: (-entries[key].log_frequency, key))
    return [*CLASS_TOKENS, *words][:VOCABULARY_SIZE]


def encode_lines(lines: list[str]) -> tuple[list[str], np.ndarray]:
    """Return the vocabulary of `lines`, and their ids. A boundary follows each line."""
    chunk_counts = Counter(itertools.chain.from_iterable(map(str.split, lines)))
    vocabulary = select_vocabulary(chunk_counts)
    token_ids = {token: index for index, token in enumerate(vocabulary)}
    chunk_ids = {x: [find_cloze_id(token_ids, key) for key in list_keys(x)] for x in chunk_counts}
    chunk_ids[""] = [BOUNDARY_ID]
    chunks = itertools.chain.from_iterable([*line.split(), ""] for line in lines)
    ids = np.fromiter(itertools.chain.from_iterable(map(chunk_ids.get, chunks)), np.int32)
    return vocabulary, ids[ids != SKIPPED_ID]


def gather_contexts(ids: np.ndarray, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the context of each of `indices` in `ids`: the left tokens, then the right ones."""
    distances = np.arange(1, CONTEXT_RADIUS + 1)
    sides = ids[indices[:, None, None] + [-distances, distances]]  # the nearest token first
    sides[rng.random(sides.shape) < MASK_RATE / CONTEXT_RADIUS] = MASK_ID
    for distance in range(1, CONTEXT_RADIUS):
        previous = sides[:, :, distance - 1]
        is_edge = (previous == MASK_ID) | (previous == BOUNDARY_ID)
        sides[:, :, distance][is_edge] = previous[is_edge]
    return sides.reshape(len(indices), -1)


def train_model(vocabulary: list[str], ids: np.ndarray) -> dict[str, np.ndarray]:
    """Return the arrays of a model that tells each word of `ids` from the others of its batch."""
    rng = np.random.default_rng(0)
    ids = ids[(ids != BOUNDARY_ID) | (rng.random(len(ids)) >= BOUNDARY_DROP_RATE)]
    sampling_rates = MAX_TARGET_FREQUENCY * len(ids) / (np.bincount(ids) + 1)
    sampling_rates[[MASK_ID, BOUNDARY_ID]] = 0
    targets = np.flatnonzero(rng.random(len(ids)) < sampling_rates[ids])
    targets = rng.permutation(targets[CONTEXT_RADIUS:-CONTEXT_RADIUS])

    embeddings = torch.nn.Embedding(len(vocabulary), EMBEDDING_SIZE)
    torch.nn.init.normal_(embeddings.weight, std=0.1)
    sizes = [2 * CONTEXT_RADIUS * EMBEDDING_SIZE, *HIDDEN_SIZES, EMBEDDING_SIZE]
    layers = [torch.nn.Linear(*pair) for pair in itertools.pairwise(sizes)]
    network = torch.nn.Sequential(*[x for layer in layers for x in (layer, torch.nn.ReLU())][:-1])
    parameters = [embeddings.weight, *network.parameters()]
    optimizer = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, STEP_COUNT, pct_start=0.02, cycle_momentum=False
    )
    for step in range(STEP_COUNT):
        indices = targets.take(np.arange(step * BATCH_SIZE, (step + 1) * BATCH_SIZE), mode="wrap")
        tokens = np.column_stack([ids[indices], gather_contexts(ids, indices, rng)])
        vectors = embeddings(torch.from_numpy(tokens)).flatten(1)
        words, contexts = vectors.split([EMBEDDING_SIZE, sizes[0]], 1)
        outputs = network(contexts)
        scores = (outputs * words).sum(1)
        log_sums = (outputs @ words[:NEGATIVE_COUNT].T).logsumexp(1).logaddexp(scores)
        log_partitions = log_sums - np.log(NEGATIVE_COUNT + 1)
        information = (scores - log_partitions).mean()
        optimizer.zero_grad()
        (NORMALIZATION_WEIGHT * log_partitions.square().mean() - information).backward()
        optimizer.step()
        schedule.step()
        if step % 1_000 == 0:
            print(f"step {step}: the context gives {information.item():.2f} nats", flush=True)

    table = embeddings.weight.numpy(force=True)
    scales = np.abs(table).max(axis=1, keepdims=True) / 127
    arrays = {
        "vocabulary": np.frombuffer("\n".join(vocabulary).encode(), np.uint8),
        "embeddings": (table / scales).round().astype(np.int8),
        "scales": scales.astype(np.float16),
    }
    for depth, layer in enumerate(layers):
        arrays[f"weights_{depth}"] = layer.weight.numpy(force=True).T.astype(np.float16, order="C")
        arrays[f"biases_{depth}"] = layer.bias.numpy(force=True).astype(np.float16)
    return arrays


def main() -> None:
    books, speeches = (list(read_lines(Path(path))) for path in sys.argv[1:])
    paragraphs = "\n".join(speeches).split("\n\n")
    modern_text = [*paragraphs, *read_wordnet_glosses(), *read_technical_prose()[1::2]]
    vocabulary, ids = encode_lines(books + modern_text * MODERN_TEXT_COPIES)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # the optimizer's state of a rare word decays to denormals
    np.savez_compressed(PACKAGE_DIRECTORY / CLOZE_FILE_NAME, **train_model(vocabulary, ids))


if __name__ == "__main__":
    main()
