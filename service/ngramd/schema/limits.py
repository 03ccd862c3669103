"""The limits on one request. Each is a server setting of the same name."""

import math
from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

from ngramd.errors import LimitError

UNLIMITED = 2**62
# The costs that the limits are sized for, in the units of `LanguageModel.token_cost`.
MAX_TOKEN_COST, MAX_PREDICTION_COST = 25, 10_000

Limit: TypeAlias = Annotated[int, Meta(ge=1, le=UNLIMITED)]


class Limits(Struct, frozen=True, kw_only=True):
    """The defaults are a server's. config/ngramd.toml describes each limit."""

    max_body_bytes: Limit = 16 * 2**20
    max_json_values: Limit = 1_000_000
    max_json_depth: Limit = 32
    max_texts: Limit = 100_000
    max_lists: Limit = 10_000
    max_tokens: Limit = 4_000_000
    max_detail_tokens: Limit = 200_000
    max_boosts: Limit = 10_000
    max_boost_words: Limit = 8
    max_top_k: Limit = 10_000
    max_decode_top_k: Limit = 1_000
    max_slots: Limit = 5_000
    max_slot_choices: Limit = 500
    max_choices: Limit = 100_000
    max_decode_steps: Limit = 5_000_000
    max_mbr_steps: Limit = 500_000_000
    max_path_characters: Limit = 16 * 2**20
    max_ctc_frames: Limit = 50_000
    max_ctc_beam: Limit = 2_000
    max_generated_tokens: Limit = 10_000
    max_correction_characters: Limit = 40_000
    max_combining_marks: Limit = 30
    max_id_characters: Limit = 256
    max_name_characters: Limit = 256

    def check_limit(
        self, name: str, amount: int, subject: str, field: str | None = None, remedy: str = ""
    ) -> None:
        """Raise a LimitError about `field` if `amount` exceeds the limit called `name`.

        `subject` is the noun phrase for `amount` that starts the message, and `remedy` ends it.
        """
        limit = getattr(self, name)
        if amount > limit:
            size = f"{amount:,}" if amount <= UNLIMITED else "over 2^62"
            message = f"{subject} is {size}, which exceeds {name}={limit}. {remedy}"
            raise LimitError(message.rstrip(), field)

    def check_token_count(self, token_count: int, details: bool) -> None:
        """Raise a LimitError if `token_count` exceeds max_tokens.

        If `details` is true, max_detail_tokens applies too.
        """
        has_detail_limit = details and self.max_detail_tokens < self.max_tokens
        if token_count > (self.max_detail_tokens if has_detail_limit else self.max_tokens):
            self.check_limit(
                "max_detail_tokens" if has_detail_limit else "max_tokens",
                token_count,
                "The number of tokens so far",
                remedy="Split the request (context and following count once per text).",
            )

    def scale_to_costs(self, token_cost: int, prediction_cost: int) -> "Limits":
        """Return a copy with the work limits reduced for `token_cost` and `prediction_cost`.

        Scoring limits are divided by ceil(`token_cost` / MAX_TOKEN_COST), and max_generated_tokens
        by ceil(`prediction_cost` / MAX_PREDICTION_COST). UNLIMITED values are unchanged.
        """
        scoring_factor = math.ceil(token_cost / MAX_TOKEN_COST)
        divisors = {
            "max_tokens": scoring_factor,
            "max_decode_steps": scoring_factor,
            "max_correction_characters": scoring_factor,
            "max_generated_tokens": math.ceil(prediction_cost / MAX_PREDICTION_COST),
        }
        values = {name: getattr(self, name) for name in Limits.__struct_fields__}
        for name, divisor in divisors.items():
            if values[name] != UNLIMITED:
                values[name] = max(values[name] // divisor, 1)
        return Limits(**values)


# The library limits only what would take quadratic time.
LIBRARY_LIMITS = Limits(
    **{name: UNLIMITED for name in Limits.__struct_fields__ if name != "max_combining_marks"}
)
