"""The operation `decode_ctc`, for a whole utterance or for one request of a stateless stream."""

import re

import numpy as np
from msgspec.structs import replace

from ngramd.decoding.ctc.agreement import (
    EMPTY_TEXT_HASH,
    WORD_END,
    Cut,
    flag_diverged,
    is_contested,
    read_best_path,
    remove_prefix,
)
from ngramd.decoding.ctc.columns import can_detect_blank
from ngramd.decoding.ctc.emissions import normalize_frames, read_emissions
from ngramd.decoding.ctc.greedy import NO_COLUMN, collapse_columns
from ngramd.decoding.ctc.lexicon import build_minimal_lexicon
from ngramd.decoding.ctc.prepared import PreparedDecoder, separate_context, validate_matrix
from ngramd.decoding.ctc.stabilizer import Stabilizer
from ngramd.decoding.ctc.traces import compact_traces
from ngramd.schema.ctc import CtcDecoding, CtcOptions, DecodeCtcRequest
from ngramd.scoring.scorer import Scorer

MAX_PARTIAL_CONTEXT_CHARACTERS = 1000  # so that a request late in a recording costs no more
_FIRST_WORD = re.compile(r"\S*\s+(?=\S)")


def decode_ctc(scorer: Scorer, request: DecodeCtcRequest) -> CtcDecoding:
    """Return the best transcripts of `request.log_probs`."""
    if request.partial:
        return _decode_partially(scorer, request)
    return PreparedDecoder(scorer, request).decode(request.log_probs)


def _decode_partially(scorer: Scorer, request: DecodeCtcRequest) -> CtcDecoding:
    """Return the transcripts of frames that others will follow, with their stable prefix."""
    context = separate_context(scorer, _shorten_context(request.context))
    options = replace(request, context=context, eos=False)
    decoder = PreparedDecoder(scorer, options)
    matrix = validate_matrix(scorer, request.log_probs, request)
    if not len(matrix) or not can_detect_blank(request, matrix.shape):
        normalize_frames(matrix)  # which rejects invalid values
        return replace(decoder.decode([]), stable_text="", stable_frames=0)
    emissions = read_emissions(matrix, request)
    greedy = decoder.decode_greedily(emissions)
    search = decoder.start_search(decoder.get_lexicon(emissions.columns), len(matrix))
    search.advance(emissions.log_probs, emissions.top_columns)
    stabilizer = Stabilizer(decoder, search, request.max_delay)
    transcript = stabilizer.update()
    result = stabilizer.build_result(greedy)
    result.stable_text = transcript.stable_text
    result.stable_frames = transcript.stable_frames
    return result


def _shorten_context(context: str | None) -> str | None:
    """Return the last MAX_PARTIAL_CONTEXT_CHARACTERS of `context`, without a part of a word."""
    if context is None or len(context) <= MAX_PARTIAL_CONTEXT_CHARACTERS:
        return context
    suffix = context[-MAX_PARTIAL_CONTEXT_CHARACTERS:]
    first_word = _FIRST_WORD.match(suffix)
    return suffix[first_word.end() :] if first_word else suffix


def compile_ctc_kernels(scorer: Scorer) -> None:
    """Load or compile the CTC kernels by decoding one frame with `scorer` and a minimal lexicon."""
    decoder = PreparedDecoder(scorer, CtcOptions(labels=[""], boosts={"a": 1.0}))
    log_probs, top_columns = normalize_frames(np.zeros((1, 1)))
    search = decoder.start_search(build_minimal_lexicon(), len(log_probs))
    flags = search.lexicon.arrays.flags
    collapse_columns(flags, top_columns, NO_COLUMN)
    search.advance(log_probs, top_columns)
    decoder.build_result(search, "")
    compact_traces(search.beam)
    cut = Cut(EMPTY_TEXT_HASH, WORD_END)
    read_best_path(flags, search.fusion.boosts, search.beam, cut.text_hash)
    is_contested(flags, search.beam, cut, 0.0)
    flag_diverged(flags, search.beam, cut)
    remove_prefix(search.fusion, search.beam, cut)
