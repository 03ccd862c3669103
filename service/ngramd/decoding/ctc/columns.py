"""Matching label names to the columns of a matrix, and finding the column of the blank.

Names alone are ambiguous: `-` may be a hyphen or the blank, and some toolkits do not list the
blank. The frames decide, because the blank is the argmax (the most probable label) of more frames
than any other label: 35% to 70% of an utterance's frames for wav2vec2.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Float64Array, Int64Array
from ngramd.decoding.ctc.labels import is_special
from ngramd.errors import InputError
from ngramd.schema.ctc import CtcOptions
from ngramd.tokenization.word_marks import is_separator


def _list_spellings(*words: str) -> frozenset[str]:
    """Return each of `words` in both kinds of brackets and in each letter case."""
    cased_words = [fold(word) for word in words for fold in (str.lower, str.upper, str.title)]
    return frozenset(form.format(word) for word in cased_words for form in ("<{}>", "[{}]"))


BLANK_NAME = "<blank>"
_BLANK_NAMES = _list_spellings("blank", "blk", "b", "eps", "epsilon", "ctc_blank")
# The blanks of Transformers and pyctcdecode, which other vocabularies have as unused pieces.
_PAD_NAMES = _list_spellings("pad") | {""}
_BRACKETED_BLANKS = _BLANK_NAMES | _PAD_NAMES
# These are blanks only in the first or last column, and otherwise text.
_BARE_BLANKS = frozenset([*"-_#*@~^%$εϵ∅", "blank", "BLANK"])
_ADDED_TOKENS = ("<s>", "</s>")  # Transformers appends them to a vocab.json that lacks them
_DISAMBIGUATION_SYMBOL = re.compile(r"#\d+")  # of Kaldi and icefall

# A column replaces the blank that the names suggest if it is the argmax of this many frames,
# and of this fraction.
MIN_CANDIDATE_FRAMES = 3
MIN_CANDIDATE_FRACTION = 0.25
# Any other column is taken for the blank only if it alternates with several labels, and exceeds
# CONFIDENT_LOG_PROB in this fraction of the frames.
MIN_BLANK_RUNS = 6
MIN_TOP_LABELS = 5
MIN_EDGE_FRACTION = 0.3  # in the first or last column
MIN_INNER_FRACTION = 0.45
CONFIDENT_LOG_PROB = math.log(0.8)
MIN_STREAM_FRAMES = 50  # for which a stream waits if the names leave the blank in doubt


class Columns(NamedTuple):
    names: tuple[str, ...]  # one for each column
    blank_index: int  # not negative


def match_columns(
    names: Sequence[str], blank_index: int | None, log_probs: Float64Array, top_columns: Int64Array
) -> Columns:
    """Return the name of each column of `log_probs` and the blank's index, or raise an InputError.

    `blank_index` is None to detect it, or negative to count from the last column. `top_columns` has
    the most probable column of each frame.
    """
    if not len(log_probs):  # any blank gives the empty text
        _normalize_index(blank_index, len(names) + 1)
        return Columns((*names, BLANK_NAME), len(names))
    column_count = log_probs.shape[1]
    blank_index = _normalize_index(blank_index, column_count)
    top_counts = np.bincount(top_columns, minlength=column_count)
    if column_count == len(names) + 1:
        columns = _insert_blank(names, blank_index, top_counts)
    else:
        names = _fit_names(names, top_counts)
        columns = Columns(tuple(names), _choose_blank(names, blank_index, top_counts))
    _check_blank(columns, log_probs, top_columns, top_counts)
    return columns


def can_match_columns(names: Sequence[str], column_count: int) -> bool:
    """Return whether a toolkit writes `names` for a matrix of `column_count` columns."""
    if column_count < len(names):
        removed_names = names[column_count:]
        if not all(is_special(n) or _DISAMBIGUATION_SYMBOL.fullmatch(n) for n in removed_names):
            return False
        has_blank = not _BRACKETED_BLANKS.isdisjoint(names[:column_count])
        return column_count > 0 and (has_blank or _BRACKETED_BLANKS.isdisjoint(removed_names))
    if column_count == len(names) + len(_ADDED_TOKENS):
        return not _PAD_NAMES.isdisjoint(names) and not any(n in names for n in _ADDED_TOKENS)
    return column_count <= len(names) + 1


def can_detect_blank(options: CtcOptions, shape: tuple[int, ...]) -> bool:
    """Return whether the first frames of a stream, a matrix of `shape`, suffice for its blank."""
    frame_count, column_count = shape
    if options.blank_index is not None or frame_count >= MIN_STREAM_FRAMES:
        return True
    names = options.get_label_names()
    if column_count == len(names) + 1 or not _BARE_BLANKS.isdisjoint((names[0], names[-1])):
        return False
    return not _BRACKETED_BLANKS.isdisjoint(names)


def _normalize_index(blank_index: int | None, column_count: int) -> int | None:
    if blank_index is None:
        return None
    if not -column_count <= blank_index < column_count:
        message = f"blank_index must be an index into the {column_count} labels, got {blank_index}."
        raise InputError(message, "blank_index")
    return blank_index % column_count


def _fit_names(names: Sequence[str], top_counts: Int64Array) -> Sequence[str]:
    """Return `names` without the special labels that have no column, or with `_ADDED_TOKENS`."""
    if len(top_counts) <= len(names):
        return names[: len(top_counts)]
    if top_counts[len(names) :].any():
        raise InputError(
            f"log_probs has {len(top_counts)} columns, and uses the last two, but labels has only "
            f"{len(names)} labels. Pass one label for each column, as tokenizer.get_vocab() does.",
            "labels",
        )
    return [*names, *_ADDED_TOKENS]


def _insert_blank(names: Sequence[str], blank_index: int | None, top_counts: Int64Array) -> Columns:
    """Return `names` with a blank at `blank_index`, or else at the edge that `top_counts` show."""
    is_plausible = _BLANK_NAMES.isdisjoint(names)
    if blank_index is None:
        blank_index = _select_candidate([len(names), 0], top_counts)
        is_plausible &= top_counts[blank_index] > 0
    if blank_index < len(names):  # otherwise the other labels keep their columns
        is_plausible &= _PAD_NAMES.isdisjoint(names)
        is_plausible &= names[blank_index] not in _BARE_BLANKS
    elif pad_names := _PAD_NAMES.intersection(names):
        is_plausible &= top_counts[blank_index] > top_counts[names.index(min(pad_names))]
    if not is_plausible:
        raise InputError(
            f"log_probs has {len(top_counts)} columns, but labels has {len(names)} labels. Pass "
            f'one label for each column. If labels lacks the blank, add "{BLANK_NAME}" at its '
            "index.",
            "labels",
        )
    return Columns((*names[:blank_index], BLANK_NAME, *names[blank_index:]), blank_index)


def _choose_blank(names: Sequence[str], blank_index: int | None, top_counts: Int64Array) -> int:
    """Return the index of the blank. Raise an InputError if `blank_index` selects a text label."""
    # The usual case needs no search of the names.
    if not blank_index and names[0] in _BRACKETED_BLANKS and names[-1] not in _BARE_BLANKS:
        return 0
    named_indices = sorted(map(names.index, _BRACKETED_BLANKS.intersection(names)))
    edges = (0, len(names) - 1)
    bare_indices = [index for index in edges if names[index] in _BARE_BLANKS]
    special_indices = [index for index in edges if is_special(names[index])]
    candidates = [*named_indices, *bare_indices, *special_indices]
    if blank_index is None:
        # Without a named blank, column 0 may be the blank under any name.
        if not named_indices and not is_separator(names[0]):
            candidates.append(0)
        return _select_candidate(candidates or [0], top_counts)
    name = names[blank_index]
    if named_indices and not (is_special(name) or name in _BARE_BLANKS):
        likely_index = named_indices[0]
    else:
        likely_index = _select_candidate([blank_index, *candidates], top_counts)
    if likely_index != blank_index and not (is_special(name) and is_special(names[likely_index])):
        raise InputError(
            f"blank_index={blank_index} selects the label {name!r:.40}, but the blank appears to "
            f"be {names[likely_index]!r:.40}. Set blank_index={likely_index}, or omit it.",
            "blank_index",
        )
    return blank_index


def _select_candidate(candidates: Sequence[int], top_counts: Int64Array) -> int:
    """Return the first of the columns `candidates`, unless another is the argmax far more often."""
    best = max(candidates, key=top_counts.__getitem__)
    if best == candidates[0] or top_counts[best] <= 2 * top_counts[candidates[0]]:
        return candidates[0]
    frame_count = int(top_counts.sum())
    min_count = max(min(MIN_CANDIDATE_FRAMES, frame_count), MIN_CANDIDATE_FRACTION * frame_count)
    return best if top_counts[best] >= min_count else candidates[0]


def _check_blank(
    columns: Columns, log_probs: Float64Array, top_columns: Int64Array, top_counts: Int64Array
) -> None:
    """Raise an InputError if a text label of `columns` behaves like the blank in `log_probs`."""
    names, blank_index = columns
    column = int(top_counts.argmax())
    if column == blank_index or is_special(names[column]):
        return
    used_columns = np.flatnonzero(top_counts).tolist()
    silent_count = sum(
        int(top_counts[i]) for i in used_columns if i == blank_index or is_special(names[i])
    )
    # Some models emit the separator throughout a pause.
    min_ratio = 10 if is_separator(names[column]) else 2
    is_edge = column in (0, len(names) - 1)
    min_fraction = MIN_EDGE_FRACTION if is_edge else MIN_INNER_FRACTION
    if is_separator(names[column]) and not silent_count:  # text without blanks has many spaces
        min_fraction = MIN_INNER_FRACTION
    run_count = np.count_nonzero(
        np.diff(top_columns == column, prepend=False) & (top_columns == column)
    )
    if (
        top_counts[column] < min_ratio * silent_count
        or len(used_columns) < MIN_TOP_LABELS
        or run_count < MIN_BLANK_RUNS
        or np.mean(log_probs[:, column] > CONFIDENT_LOG_PROB) < min_fraction
    ):
        return
    remedy = f"If {names[column]!r:.40} is the blank, set blank_index={column}."
    if is_special(names[blank_index]):
        remedy = f"List labels in the order of the columns, with the blank at index {column}."
    raise InputError(
        f"Column {column} of log_probs appears to be the blank: it is the most probable in "
        f"{top_counts[column]} of {len(top_columns)} frames. But its label is "
        f"{names[column]!r:.40}, and blank_index={blank_index} selects "
        f"{names[blank_index]!r:.40}. {remedy}",
        "blank_index",
    )
