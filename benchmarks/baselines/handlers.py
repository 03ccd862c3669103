"""The request handlers that the baseline servers share."""

import os
from pathlib import Path

from benchmarks.baselines.loading import load_kenlm
from benchmarks.baselines.ranking import make_rank_handler, read_vocabulary
from benchmarks.baselines.scoring import Handler, make_scoring_handlers


def load_handlers() -> dict[str, Handler]:
    """Return the handlers by path, for the files in the variables BASELINE_MODEL and _WORDS."""
    model = load_kenlm(Path(os.environ["BASELINE_MODEL"]))
    known = read_vocabulary(Path(os.environ["BASELINE_WORDS"]))
    return {"/v1/rank": make_rank_handler(model, known), **make_scoring_handlers(model, known)}
