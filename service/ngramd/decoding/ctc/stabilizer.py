"""Deciding which words of a running search are stable, and keeping its memory bounded.

The text before a cut becomes stable when no close hypothesis contests it, or after `max_delay`
frames. A hypothesis that contradicts it is only flagged as diverged, and is dropped if it ever
leads. Until then the search is that of the whole utterance, so its result is the same too.

Old labels are committed: they move from the traces, where alternatives to them would accumulate, to
one array.
"""

import bisect
from typing import NamedTuple, TypeAlias

import numpy as np

from ngramd.common.arrays import Array
from ngramd.decoding.ctc.agreement import (
    EMPTY_TEXT_HASH,
    INSIDE_WORD,
    PAUSE,
    WORD_END,
    Cut,
    flag_diverged,
    is_contested,
    read_best_path,
    remove_prefix,
)
from ngramd.decoding.ctc.byte_labels import ESCAPED_BYTE, ESCAPED_CONTINUATION_BYTE
from ngramd.decoding.ctc.lexicon import COUNTS_AS_WORD, ENDS_WORD, HAS_TEXT, STARTS_WORD
from ngramd.decoding.ctc.prepared import PreparedDecoder
from ngramd.decoding.ctc.search import Search
from ngramd.decoding.ctc.traces import ALIGNED_LABEL
from ngramd.decoding.ctc.words import locate_unranked_words
from ngramd.schema.ctc import CtcDecoding, PartialTranscript
from ngramd.schema.results import Word

# A hypothesis further below the best one does not delay a word. At 4, some streams' texts differed
# from those of the whole utterances.
CONTEST_MARGIN = 8.0
MIN_PAUSE_FRAMES = 100  # of silence, after which a word ends without a boundary label
MAX_WORD_FRAMES = 500  # a longer word becomes stable in parts
HISTORY_FRAMES = 1500  # alternatives to stable words are kept for between this and twice this
DECAY_FRAMES = 2  # after a label, in which it may still be probable enough to be decoded again
MAX_LEADING_FRAMES = 50  # before the first tentative label, that `stable_frames` leaves

_Row: TypeAlias = tuple[int, int, int, float]  # an ALIGNED_LABEL


class _Candidate(NamedTuple):
    """A cut after the first `row_count` rows of an alignment, the last of which ends at `end`."""

    cut: Cut
    row_count: int
    end: int


class Stabilizer:
    """The stable text of `search`, a search of `decoder`."""

    def __init__(self, decoder: PreparedDecoder, search: Search, max_delay: int) -> None:
        self.search = search
        self._decoder = decoder
        self._max_delay = max_delay
        self._flag_array = flags = search.lexicon.arrays.flags
        self._flags: list[int] = flags.tolist()  # whose items are faster to read
        has_boundaries = (flags[:-1] & (STARTS_WORD | ENDS_WORD)).any()
        self._is_unspaced = not has_boundaries and not search.lexicon.lacks_boundaries
        self._stable_text = ""
        self._stable_cut = Cut(EMPTY_TEXT_HASH, WORD_END)
        self._stable_end = self._stable_frames = 0
        self._committed_rows = bytearray()  # of ALIGNED_LABEL
        self._committed_end = 0

    def update(self) -> PartialTranscript:
        """Extend the stable text after the search has advanced, and return the transcript."""
        alignment, prefixes = self._read_best_path(self._stable_cut.text_hash)
        rows: list[_Row] = alignment.tolist()
        new_words: list[Word] = []
        row_count = 0
        if candidate := self._choose_cut(self._list_cuts(rows, prefixes)):
            row_count = candidate.row_count
            new_words = self._stabilize_words(candidate, alignment)
        self._commit_old_labels()
        self._advance_stable_frames(rows[row_count:])
        text = self._append_words([row[0] for row in rows[row_count:]])[0]
        return PartialTranscript(self._stable_text, text, self._stable_frames, new_words)

    def build_result(self, greedy: str) -> CtcDecoding:
        """Return the ranking of all frames, led by a text that starts with the stable text."""
        prefix = np.frombuffer(bytes(self._committed_rows), ALIGNED_LABEL)
        result = self._decoder.build_result(self.search, greedy, prefix)
        boundary = " " if self._stable_text and self._stable_cut.kind != INSIDE_WORD else ""
        if (result.ranking[0].text + " ").startswith(self._stable_text + boundary):
            return result
        return self._decoder.build_result(self.search, greedy, prefix, includes_diverged=False)

    def _read_best_path(self, text_hash: int) -> tuple[Array, Array]:
        search = self.search
        return read_best_path(self._flag_array, search.fusion.boosts, search.beam, text_hash)

    def _list_cuts(self, rows: list[_Row], prefixes: Array) -> list[_Candidate]:
        """Return the cuts that the alignment `rows`, which have `prefixes`, allows."""
        frame_count = self.search.frame_count
        candidates = []
        word_start = None
        for index, (text_hash, is_inside_phrase) in enumerate(prefixes.tolist()):
            label, start, end, _ = rows[index]
            if not self._flags[label] & HAS_TEXT:
                continue
            word_start = start if word_start is None else word_start
            if index + 1 < len(rows):
                next_label, _, next_end, _ = rows[index + 1]
                kind = self._classify_inner_cut(label, next_label, next_end - word_start)
            else:
                kind = self._classify_last_cut(label, frame_count - end)
            if kind in (WORD_END, PAUSE):
                word_start = None
            # A request that started inside a boosted phrase would not match it.
            if kind is not None and not (is_inside_phrase and frame_count - end < self._max_delay):
                candidates.append(_Candidate(Cut(text_hash, kind), index + 1, end))
        return candidates

    def _classify_inner_cut(self, label: int, next_label: int, word_frames: int) -> int | None:
        """Return the kind of cut between `label` and `next_label`, or None if there is none.

        The word that they belong to has lasted `word_frames` so far.
        """
        flags = self._flags[label]
        if flags & ENDS_WORD or self._flags[next_label] & STARTS_WORD:
            return WORD_END
        if flags & COUNTS_AS_WORD or self._is_unspaced or word_frames > MAX_WORD_FRAMES:
            next_text = self.search.lexicon.label_texts[next_label]
            return None if ESCAPED_CONTINUATION_BYTE.match(next_text) else INSIDE_WORD
        return None

    def _classify_last_cut(self, label: int, silent_frames: int) -> int | None:
        """Return the kind of cut after `label`, which `silent_frames` follow, or None."""
        if silent_frames < DECAY_FRAMES:
            return None
        flags = self._flags[label]
        if flags & ENDS_WORD:
            return WORD_END
        is_pause = silent_frames >= max(self._max_delay, MIN_PAUSE_FRAMES)
        if flags & COUNTS_AS_WORD or self._is_unspaced:
            may_continue = ESCAPED_BYTE.search(self.search.lexicon.label_texts[label][-1])
            return INSIDE_WORD if is_pause or not may_continue else None
        return PAUSE if is_pause else None

    def _choose_cut(self, candidates: list[_Candidate]) -> _Candidate | None:
        """Return the last of `candidates` that is uncontested or has waited `max_delay` frames."""
        min_open_end = self.search.frame_count - self._max_delay + 1

        def is_open(candidate: _Candidate) -> bool:
            if candidate.end < min_open_end:
                return False
            return is_contested(self._flag_array, self.search.beam, candidate.cut, CONTEST_MARGIN)

        count = bisect.bisect_left(candidates, True, key=is_open)
        return candidates[count - 1] if count else None

    def _stabilize_words(self, candidate: _Candidate, alignment: Array) -> list[Word]:
        """Make the rows of `alignment` before `candidate` stable, and return their words."""
        row_count = candidate.row_count
        labels = alignment["label"][: row_count + 1].tolist()
        self._stable_text, texts = self._append_words(labels[:row_count])
        self._stable_cut = candidate.cut
        self._stable_end = candidate.end
        flag_diverged(self._flag_array, self.search.beam, candidate.cut)
        # Later frames could spell the text across any other cut with other labels.
        if candidate.cut.kind != WORD_END:
            self._commit_labels(candidate.cut)
        # A separator counts toward the confidence of the word before it.
        row_count += not self._flags[labels[-1]] & HAS_TEXT
        return locate_unranked_words(self.search.lexicon, texts, alignment[:row_count])

    def _append_words(self, labels: list[int]) -> tuple[str, list[str]]:
        """Return the stable text followed by the words that `labels` spell, and those words."""
        words = self.search.lexicon.decode_words(self._decoder.scorer.model.vocabulary, labels)
        if not words:
            return self._stable_text, words
        has_space = self._stable_cut.kind != INSIDE_WORD or self._flags[labels[0]] & STARTS_WORD
        separator = " " if has_space and self._stable_text else ""
        return self._stable_text + separator + " ".join(words), words

    def _advance_stable_frames(self, tentative_rows: list[_Row]) -> None:
        """Set the frame from which a new search finds `tentative_rows`, and no stable label."""
        frame = self._stable_end + DECAY_FRAMES if self._stable_text else 0
        if tentative_rows:
            frame = min(frame, tentative_rows[0][1])
        ends = (end for label, _, end, _ in tentative_rows if self._flags[label] & HAS_TEXT)
        frame_count = self.search.frame_count
        frame = max(frame, next(ends, frame_count) - MAX_LEADING_FRAMES)
        self._stable_frames = max(self._stable_frames, min(frame, frame_count))

    def _commit_old_labels(self) -> None:
        """Commit the stable words that ended HISTORY_FRAMES before the last stable one."""
        if self._stable_end - self._committed_end < 2 * HISTORY_FRAMES:
            return
        alignment, prefixes = self._read_best_path(EMPTY_TEXT_HASH)
        max_end = self._stable_end - HISTORY_FRAMES
        for candidate in reversed(self._list_cuts(alignment.tolist(), prefixes)):
            if candidate.end <= max_end and candidate.cut.kind == WORD_END:
                self._commit_labels(candidate.cut)
                break
        self._committed_end = max_end

    def _commit_labels(self, cut: Cut) -> None:
        """Move the best alignment before `cut` from the traces to the committed rows."""
        alignment, prefixes = self._read_best_path(EMPTY_TEXT_HASH)
        row_count = int((prefixes["text_hash"] == cut.text_hash).argmax()) + 1
        self._committed_rows += alignment[:row_count].tobytes()
        self._committed_end = end = int(alignment["end"][row_count - 1])
        if cut.kind == PAUSE:
            separator = len(self._flag_array) - 1, end, end, 0.0
            self._committed_rows += np.array([separator], ALIGNED_LABEL).tobytes()
        remove_prefix(self.search.fusion, self.search.beam, cut)
