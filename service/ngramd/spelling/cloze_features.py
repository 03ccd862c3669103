"""The CONTEXT_FEATURES of readings that come from the cloze model."""

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Int32Array, Int64Array
from ngramd.jit import inline, internal_kernel, kernel
from ngramd.spelling.candidates import Readings
from ngramd.spelling.cloze import (
    BOUNDARY_ID,
    CONTEXT_RADIUS,
    MASK_ID,
    OTHER_ID,
    SKIPPED_ID,
)
from ngramd.spelling.perceptron import Perceptron, compute_outputs
from ngramd.spelling.text_arrays import Text
from ngramd.vocabulary.prefix_trie import NO_WORD


@kernel
def fill_cloze_features(
    features: Array,
    embeddings: Float32Array,
    perceptron: Perceptron,
    entries: Array,
    text: Text,
    typo_readings: Int64Array,
    rows: Array,
    group_starts: Int64Array,
) -> None:
    """Set the cloze `features` of `rows`. `entries` are those of the lexicon."""
    slots, readings = text.slots, text.readings
    slot_ids = np.empty(len(slots), np.int32)
    for slot in range(len(slots)):
        slot_ids[slot] = slots[slot].cloze_id
        if typo_readings[slot] != NO_WORD:
            slot_ids[slot] = _get_cloze_id(entries, readings, typo_readings[slot])
    # Two typed words have the association of the second, whose context follows that of both.
    context_count = 0
    for typed_row in group_starts:
        context_count += 1 + rows[typed_row].last_slot - rows[typed_row].first_slot
    contexts = np.empty((context_count, 2, CONTEXT_RADIUS, embeddings.shape[1]), np.float32)
    context = 0
    for typed_row in group_starts:
        row = rows[typed_row]
        for first_slot in range(row.first_slot, row.last_slot + 1):
            _embed_side(contexts[context, 0], embeddings, slot_ids, first_slot, -1)
            _embed_side(contexts[context, 1], embeddings, slot_ids, row.last_slot, 1)
            context += 1
    outputs = compute_outputs(perceptron, contexts.reshape(context_count, perceptron.sizes[0]))

    context = typed_context = -1
    for index in range(len(rows)):
        row, feature = rows[index], features[index]
        if index == row.typed_row:
            context = typed_context + 1
            typed_context = context + row.last_slot - row.first_slot
            token_id = max(slots[row.last_slot].cloze_id, MASK_ID)  # OCR has "!" for "I"
            association = _compute_association(outputs[typed_context], embeddings, token_id)
        elif readings.records[row.reading].word_count == 1:
            token_id = _get_cloze_id(entries, readings, row.reading)
            association = _compute_association(outputs[context], embeddings, token_id)
        else:
            association = 0.0
        feature.cloze_association = association
        feature.typed_cloze_association = features[row.typed_row].cloze_association


@inline
def _compute_association(output: Float32Array, embeddings: Float32Array, token_id: int) -> float:
    association = 0.0
    for dimension in range(len(output)):
        association += output[dimension] * embeddings[token_id, dimension]
    return association


@inline
def _get_cloze_id(entries: Array, readings: Readings, reading: int) -> int:
    """Return the cloze id of the first word of `reading`."""
    entry = readings.entries[readings.records[reading].start]
    return OTHER_ID if entry == NO_WORD else int(entries[entry].cloze_id)


@internal_kernel
def _embed_side(
    side: Float32Array, embeddings: Float32Array, slot_ids: Int32Array, slot: int, step: int
) -> None:
    """Set `side` to the embeddings of the tokens next to `slot` in the direction `step`.

    A boundary or a mask fills the rest of `side`, and the edge of the window is a mask.
    """
    token_id = OTHER_ID
    for distance in range(len(side)):
        if token_id != BOUNDARY_ID and token_id != MASK_ID:
            token_id = SKIPPED_ID
            while token_id == SKIPPED_ID:
                slot += step
                token_id = slot_ids[slot] if 0 <= slot < len(slot_ids) else MASK_ID
        for dimension in range(side.shape[1]):
            side[distance, dimension] = embeddings[token_id, dimension]
