"""Writing an estimated model to a file, pruned to a maximum size if one is set."""

import sys
from pathlib import Path

from ngramd.common.sizes import format_size
from ngramd.errors import InputError
from ngramd.execution.job import Job
from ngramd.execution.spill import SpillStore
from ngramd.models.loader import StoredModel, open_model, save_model
from ngramd.models.ngram.geometry import UNQUANTIZED_BITS
from ngramd.tokenization.base import Tokenizer
from ngramd.training.ngram.stream_linking import complete_ngrams
from ngramd.training.tables.estimated_model import EstimatedModel
from ngramd.training.tables.packer import PLANNED_SECTIONS, estimate_table_bytes, pack_model
from ngramd.training.tables.pruning import Pruner

SMALL_MODEL_NGRAMS = 1_000_000
SMALL_MODEL_BITS, LARGE_MODEL_BITS = 16, 8
OVERHEAD_BYTES_PER_ORDER = 500  # header and padding, which `estimate_table_bytes` excludes
PRUNER_BYTES_PER_ENTRY = 60  # in addition to the tables


def select_default_bits(ngram_count: int) -> int:
    """Return SMALL_MODEL_BITS if `ngram_count` < SMALL_MODEL_NGRAMS, else LARGE_MODEL_BITS."""
    return SMALL_MODEL_BITS if ngram_count < SMALL_MODEL_NGRAMS else LARGE_MODEL_BITS


def check_model_prunable(smoothing: str, parameter: str) -> None:
    """Raise InputError about `parameter` if a model with `smoothing` cannot be pruned."""
    if smoothing == "mle":
        raise InputError(
            f'{parameter} does not apply to smoothing="mle", which could not tell a pruned n-gram '
            "from an unseen one. Use a lower order, or another smoothing.",
            parameter,
        )


def write_model(
    path: Path,
    estimate: EstimatedModel,
    tokenizer: Tokenizer,
    bits: int | None,
    max_size: int | None,
    job: Job,
    store: SpillStore,
    has_singleton_flags: bool = False,
) -> None:
    """Pack `estimate` and write it to `path`, pruned to `max_size` bytes if that is set.

    If `bits` is None, it depends on the number of n-grams. If `has_singleton_flags` is true, the
    lowest bit of each log probability flags an n-gram of count 1, and those are pruned first.
    """
    unpruned_path = path if max_size is None else job.work_directory / "unpruned.ngram"
    packed_bits = UNQUANTIZED_BITS
    if max_size is None:
        packed_bits = bits or select_default_bits(_count_ngrams(estimate, SMALL_MODEL_NGRAMS))
    header, arrays = pack_model(estimate, packed_bits, job.workers, store)
    estimate.shards.clear()
    save_model(unpruned_path, "ngram", tokenizer, estimate.vocabulary, header, arrays)
    if max_size is not None:
        del arrays
        source = open_model(unpruned_path)
        write_pruned_model(path, source, tokenizer, bits, max_size, job, has_singleton_flags)


def write_pruned_model(
    path: Path,
    source: StoredModel,
    tokenizer: Tokenizer,
    bits: int | None,
    max_size: int,
    job: Job,
    has_singleton_flags: bool = False,
) -> None:
    """Write as many n-grams of `source` as fit in `max_size` bytes to `path`.

    If `bits` is None, a model that must be pruned gets at most 8, so that it keeps more n-grams.
    """
    model, vocabulary_size = source.get_ngram_model(), len(source.language_model.vocabulary)
    check_model_prunable(model.header.smoothing.name, "max_size")
    fixed_bytes = source.file.get_size_excluding_sections(PLANNED_SECTIONS)
    if tokenizer.definition != source.tokenizer.definition:
        fixed_bytes += 2 * len(tokenizer.definition)
    overhead_bytes = OVERHEAD_BYTES_PER_ORDER * model.order
    size_budget = max_size - fixed_bytes - overhead_bytes
    entry_counts = model.header.entries[1:]
    if bits is None:
        bits = min(select_default_bits(sum(model.header.entries)), model.header.bits)
        if estimate_table_bytes(vocabulary_size, entry_counts, bits) > size_budget:
            bits = min(bits, LARGE_MODEL_BITS)
    min_table_bytes = estimate_table_bytes(vocabulary_size, [], bits)
    if size_budget < min_table_bytes:
        min_size = max_size - size_budget + min_table_bytes
        raise InputError(
            f"The 1-grams alone take {format_size(min_size)}. Raise max_size to that, or train "
            "with a smaller max_vocabulary.",
            "max_size",
        )
    pruner_store = job.create_store(PRUNER_BYTES_PER_ENTRY * sum(model.header.entries))
    pruner = Pruner(model, has_singleton_flags, job.workers, pruner_store)

    def write_model_if_fits(table_budget: int) -> int:
        """Prune the tables to `table_budget` bytes; return the file size minus `max_size`.

        The file is written only if the result is at most 0.
        """
        ngrams = pruner.prune_to_size(table_budget, bits)
        estimate, store = complete_ngrams(ngrams, model.header.smoothing, job)
        packed = pack_model(estimate, bits, job.workers, store)
        size = save_model(path, "ngram", tokenizer, estimate.vocabulary, *packed, max_size)
        return size - max_size

    # The estimate is an upper bound, so a model that exceeds it may still fit unpruned.
    min_unpruned_bytes = estimate_table_bytes(vocabulary_size, entry_counts, bits, False)
    may_fit = min_unpruned_bytes <= size_budget + 2 * overhead_bytes
    if not may_fit or write_model_if_fits(sys.maxsize) > 0:
        while (excess_bytes := write_model_if_fits(size_budget)) > 0:  # a table had to grow
            size_budget -= excess_bytes + overhead_bytes


def _count_ngrams(estimate: EstimatedModel, limit: int) -> int:
    """Return the number of n-grams in `estimate`, stopping once it reaches `limit`."""
    ngram_count = len(estimate.unigrams)
    for load_shard in (loader for loaders in estimate.shards for loader in loaders):
        if ngram_count >= limit:
            break
        ngram_count += len(load_shard().words)
    return ngram_count
