"""The limits on the work of decoding, which the lists of one request share."""

from ngramd.decoding.distinct_texts import TextBounds
from ngramd.decoding.lattice_search import SearchBounds
from ngramd.errors import LimitError
from ngramd.schema.limits import UNLIMITED, Limits

DEFAULT_STEPS = 5_000_000  # for each list, if neither max_decode_steps nor a beam is set
DISTINCT_STEP_FACTOR = 8  # the search for distinct texts fails after this times max_decode_steps
WORD_SIZE = 12  # in characters of max_path_characters


class RequestBudget:
    """The work done so far for a request with `arc_count` arcs, and what `limits` still allow.

    A list may take the part of max_decode_steps that earlier lists did not use, and at least a
    fraction of that limit proportional to its number of arcs. The searches for paths and for
    distinct texts each have such a budget.
    """

    def __init__(self, limits: Limits, arc_count: int) -> None:
        self._limits = limits
        self._steps_per_arc = limits.max_decode_steps / arc_count
        self._path_steps = self._text_steps = self._word_count = self._detail_token_count = 0

    def compute_path_bounds(self, top_k: int, beam: int | None) -> SearchBounds:
        """Return the bounds of the next search for `top_k` paths within `beam`."""
        max_steps = self._limits.max_decode_steps
        max_states = min(beam or UNLIMITED, UNLIMITED)
        if max_steps == UNLIMITED:
            return SearchBounds(top_k, max_states, 0, UNLIMITED if beam else DEFAULT_STEPS, 0.0)
        return SearchBounds(top_k, max_states, max_steps - self._path_steps, 0, self._steps_per_arc)

    def compute_text_bounds(self, top_k: int, arc_count: int) -> TextBounds:
        """Return the bounds of the next search for `top_k` texts, in `arc_count` arcs."""
        limit = self._limits.max_decode_steps
        if limit == UNLIMITED:
            return TextBounds(top_k, DEFAULT_STEPS, UNLIMITED)
        budget_steps = max(limit - self._text_steps, int(self._steps_per_arc * arc_count), 1)
        max_steps = min(DISTINCT_STEP_FACTOR * limit - self._text_steps, UNLIMITED)
        return TextBounds(top_k, budget_steps, max_steps)

    def add_path_steps(self, step_count: int) -> None:
        self._path_steps += step_count

    def add_text_steps(self, step_count: int) -> None:
        """Count `step_count` steps of a search for texts. Raise a LimitError if they are excess."""
        self._text_steps += step_count
        limit = self._limits.max_decode_steps
        if self._text_steps > DISTINCT_STEP_FACTOR * limit:
            raise LimitError(
                f"The search for distinct texts exceeds {DISTINCT_STEP_FACTOR} times "
                f"max_decode_steps={limit}. Lower top_k or beam, or split the request.",
                "top_k",
            )

    def add_words(self, word_count: int) -> None:
        """Count `word_count` words of results. Raise a LimitError if they are too many."""
        self._word_count += word_count
        self._limits.check_limit(
            "max_path_characters",
            WORD_SIZE * self._word_count,
            "The size of the paths' words",
            "top_k",
            "Lower top_k, or set word_confidences to false.",
        )

    def add_detail_tokens(self, token_count: int) -> None:
        """Count `token_count` tokens with details. Raise a LimitError if they are too many."""
        self._detail_token_count += token_count
        self._limits.check_token_count(self._detail_token_count, True)
