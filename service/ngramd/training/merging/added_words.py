"""Adding words that have no training text to the components of a merge.

A word with a template is scored as a fraction of that word by every component, and is the same
context. The n-grams that contain the template are therefore listed again with the new word. A word
without a template gets the median unigram probability. One more component supplies both: its
n-grams are blanks, and its unigrams are uniform over the words without a template.
"""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np

from ngramd.common.arrays import Array, Int32Array, Int64Array
from ngramd.errors import DataError, InputError, NgramdWarning
from ngramd.execution.job import Job
from ngramd.formats.ngram_stream import Ngrams, NgramStream
from ngramd.models.loader import open_model
from ngramd.models.ngram.geometry import UNQUANTIZED_BITS
from ngramd.models.ngram.header import Smoothing
from ngramd.tokenization.factory import create_tokenizer
from ngramd.training.merging.components import (
    MergeComponent,
    compute_unigram_log_probs,
    mix_log_probs,
)
from ngramd.training.merging.word_file import AddedWord
from ngramd.training.ngram.stream_linking import complete_ngrams
from ngramd.training.tables.export import decode_entries, read_entries, split_slot_ranges
from ngramd.training.tables.writer import write_model
from ngramd.vocabulary.vocabulary import FIRST_WORD, UNK, Vocabulary

TEMPLATE_FRACTION = 0.5  # of its probability, which a template keeps; its new words share the rest
MAX_UNTEMPLATED_MASS = 0.1
MAX_COMBINATIONS = 256  # of one n-gram; above this, only one word at a time is replaced
MIN_NGRAM_LIMIT = 10_000_000  # so many n-grams may be added, or as many as the model has
NGRAMS_PER_CHUNK = 1 << 16


class _Variants:
    """For each word, the ids that can replace it: its own, then those that have it as template."""

    def __init__(self, template_ids: Int32Array) -> None:
        """Group the word ids by `template_ids`, which has each word's template or own id."""
        is_new = template_ids != np.arange(len(template_ids))
        self.counts = 1 + np.bincount(template_ids[is_new], minlength=len(template_ids))
        self.ids = np.argsort(template_ids, kind="stable").astype(np.int32)
        self.offsets = template_ids[self.ids].searchsorted(np.arange(len(template_ids)))

    def plan_replacements(self, ids: Int32Array) -> tuple[Int32Array, Int64Array]:
        """Return the rows of `ids` that contain a template, and each position's variant count.

        A row with more than MAX_COMBINATIONS is repeated, with one position replaceable each time.
        """
        ids = ids[(self.counts > 1).take(ids).any(axis=1)]
        counts = self.counts.take(ids)
        is_large = counts.prod(axis=1, dtype=np.float64) > MAX_COMBINATIONS
        rows, columns = np.nonzero((counts > 1) & is_large[:, None])
        single_counts = np.ones((len(rows), ids.shape[1]), np.int64)
        single_counts[np.arange(len(rows)), columns] = counts[rows, columns]
        return np.vstack([ids[~is_large], ids[rows]]), np.vstack([counts[~is_large], single_counts])

    def replace_words(self, ids: Int32Array, counts: Int64Array) -> Iterator[Int32Array]:
        """Yield each combination of the first `counts` variants of `ids`, except `ids` itself."""
        ends = np.cumsum(counts.prod(axis=1) - 1)
        for start in range(0, int(ends[-1]) if len(ends) else 0, NGRAMS_PER_CHUNK):
            numbers = np.arange(start, min(start + NGRAMS_PER_CHUNK, ends[-1]))
            rows = ends.searchsorted(numbers, side="right")
            combinations, chunk = ends[rows] - numbers, ids[rows]
            for column in range(ids.shape[1]):
                combinations, ranks = np.divmod(combinations, counts[rows, column])
                chunk[:, column] = self.ids[self.offsets[chunk[:, column]] + ranks]
            yield chunk


def add_words(
    vocabulary: Vocabulary, components: list[MergeComponent], words: list[AddedWord], job: Job
) -> tuple[Vocabulary, list[MergeComponent]]:
    """Return `vocabulary` with `words` added, and `components` extended to score them."""
    templates = _select_new_words(vocabulary, words)
    if not templates:
        return vocabulary, components
    old_size = len(vocabulary)
    template_words = [template or word for word, template in templates.items()]
    text = vocabulary.serialize_words() + "\n".join([*templates, *template_words]).encode()
    vocabulary, ids = Vocabulary.from_text(text)
    template_ids = np.append(np.arange(old_size, dtype=np.int32), ids[-len(templates) :])
    untemplated_ids = old_size + np.flatnonzero(template_ids[old_size:] >= old_size)

    unigram_probs = mix_log_probs(components, compute_unigram_log_probs(components))[FIRST_WORD:]
    median_prob = float(np.median(unigram_probs)) if len(unigram_probs) else 1.0
    untemplated_mass = min(len(untemplated_ids) * median_prob, MAX_UNTEMPLATED_MASS)
    variants = _Variants(template_ids)
    new_word_counts = variants.counts[template_ids] - 1
    fractions = np.where(new_word_counts > 0, TEMPLATE_FRACTION, 1)
    fractions[old_size:] = (1 - TEMPLATE_FRACTION) / np.maximum(new_word_counts[old_size:], 1)
    log_fractions = np.log10(fractions).astype(np.float32)
    log_fractions[untemplated_ids] = -np.inf
    old_ids = np.where(template_ids < old_size, template_ids, UNK)
    extended_components = [
        component._replace(
            weight=component.weight * (1 - untemplated_mass),
            own_ids=component.own_ids[old_ids],
            log_fractions=component.log_fractions[old_ids] + log_fractions,
        )
        for component in components
    ]
    stream = _list_new_ngrams(vocabulary, components, variants, untemplated_ids, job)
    return vocabulary, [*extended_components, _build_component(stream, untemplated_mass, job)]


def _select_new_words(vocabulary: Vocabulary, words: list[AddedWord]) -> Mapping[str, str | None]:
    """Return the template, or None, of each of `words` that `vocabulary` lacks."""
    templates: dict[str, str | None] = {}
    known_words = []
    for word, template, location in words:
        template = template and _find_template(vocabulary, template, location)
        if word in vocabulary:
            known_words += [word] if template not in (None, word) else []
        elif template is not None and templates.get(word) not in (None, template):
            raise DataError(
                f"{location}: {word!r:.60} already shares the contexts of {templates[word]!r:.60}. "
                "Keep one of its lines."
            )
        else:
            templates[word] = template or templates.get(word)
    if known_words:
        warnings.warn(
            f"{len(known_words)} of the words to add, such as {known_words[0]!r:.60}, are already "
            "in the model and keep their own contexts.",
            NgramdWarning,
            stacklevel=4,
        )
    return templates


def _find_template(vocabulary: Vocabulary, template: str, location: str) -> str:
    """Return the first case variant of `template` that is in `vocabulary`.

    Raise DataError about `location` if there is none.
    """
    for spelling in (template, template.lower(), template.capitalize(), template.upper()):
        if spelling in vocabulary:
            return spelling
    raise DataError(
        f"{location}: the model does not have the word {template!r:.60}. The second column must be "
        "an existing word, whose contexts the new word shares."
    )


def _list_new_ngrams(
    vocabulary: Vocabulary,
    components: list[MergeComponent],
    variants: _Variants,
    untemplated_ids: Array,
    job: Job,
) -> NgramStream:
    """Return as blanks the n-grams of `components` with templates replaced by `variants`.

    The unigrams are those of `vocabulary`, with a uniform distribution over `untemplated_ids`.
    """
    limit = max(sum(map(MergeComponent.count_entries, components)), MIN_NGRAM_LIMIT)

    def plan_slot_range_replacements(
        task: tuple[MergeComponent, int, tuple[int, int]],
    ) -> tuple[Int32Array, Array]:
        component, order, slot_range = task
        entries = read_entries(component.model.tables[order - 1], *slot_range)
        ids = decode_entries(component.model, order, entries).ids
        return variants.plan_replacements(component.merged_ids.take(ids))

    max_order = max(component.model.order for component in components)
    tasks = [
        (component, order, slot_range)
        for order in range(2, max_order + 1 if variants.counts.max() > 1 else 0)
        for component in components
        if order <= component.model.order
        for slot_range in split_slot_ranges(component.model.tables[order - 1])
    ]
    plans, ngram_counts = [], [len(vocabulary)] + [0] * (max_order - 1)
    for ids, counts in job.workers.map(plan_slot_range_replacements, tasks, "Finding contexts"):
        plans.append((ids, counts))
        ngram_counts[ids.shape[1] - 1] += int((counts.prod(axis=1) - 1).sum())
        if sum(ngram_counts[1:]) > limit:
            raise InputError(
                f"add_words would add more than {limit:,} n-grams. Let the new words share the "
                "contexts of less frequent words.",
                "add_words",
            )
    while not ngram_counts[-1]:
        ngram_counts.pop()
    log_probs = np.full(len(vocabulary), -np.inf, np.float32)
    log_probs[untemplated_ids] = -np.log10(max(len(untemplated_ids), 1))
    all_ids = np.arange(len(vocabulary), dtype=np.int32)[:, None]
    blanks = (
        Ngrams(ids, np.full(len(ids), np.nan, np.float32), np.zeros(len(ids), np.float32))
        for plan in plans
        for ids in variants.replace_words(*plan)
    )
    unigrams = Ngrams(all_ids, log_probs, np.zeros_like(log_probs))
    return NgramStream(vocabulary, ngram_counts, unigrams, blanks)


def _build_component(stream: NgramStream, weight: float, job: Job) -> MergeComponent:
    """Return `stream`, which has the merged vocabulary, as a component of `weight`."""
    path = job.work_directory / "added-words.tables"
    estimate, store = complete_ngrams(stream, Smoothing("imported"), job)
    write_model(path, estimate, create_tokenizer(), UNQUANTIZED_BITS, None, job, store)
    ids = np.arange(len(stream.vocabulary), dtype=np.int32)
    model = open_model(path).get_ngram_model()
    return MergeComponent(model, weight, ids, np.zeros(len(ids), np.float32), ids)
