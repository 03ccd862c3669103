"""A cache of model results, in process or in Redis, that wraps any language model.

The policy selects the results that are cached:

- `auto`: lookups that cost more than a round trip to Redis, which are next-word lists, and the
  scores of a request with a context where the model is a suffix array or neural.
- `always`: also the scores of every request with a context, for models on slow disks.
- `off`: nothing.
"""

from typing import Literal, TypeAlias

CachePolicy: TypeAlias = Literal["auto", "always", "off"]
