"""Writing NIST's CTM format: one `id channel start duration word confidence` line for each word."""

from collections.abc import Sequence

from ngramd.common.escapes import escape_controls
from ngramd.schema.results import Id, Word

CHANNEL = 1
COMMENT_START = ";"
# Without a line for an utterance, sclite rejects the file if its reference is CTM too.
NULL_WORD = Word("@", 1.0, 0, 0)
UNTIMED_WORD_DURATION_S = 0.01  # short, so that the words lie inside the reference's segment


def format_ctm(utterance_id: Id, words: Sequence[Word], time_unit_s: float = 1.0) -> str:
    """Return the CTM lines of `words`, whose `start` and `end` count units of `time_unit_s`.

    A word without times directly follows the previous one. No words give sclite's null word.
    """
    key = _format_field(str(utterance_id))
    if key.startswith(COMMENT_START):
        key = "_" + key
    lines = []
    end_s = 0.0
    for word in words or [NULL_WORD]:
        if word.start is None or word.end is None:
            start_s = end_s
            end_s += UNTIMED_WORD_DURATION_S
        else:
            start_s = word.start * time_unit_s
            end_s = word.end * time_unit_s
        times = f"{start_s:.3f} {end_s - start_s:.3f}"
        lines.append(f"{key} {CHANNEL} {times} {_format_field(word.text)} {word.confidence:.4f}\n")
    return "".join(lines)


def _format_field(text: str) -> str:
    """Return `text` as one non-empty field, in which each run of whitespace is "_"."""
    return escape_controls("_".join(text.split()) or "_")
