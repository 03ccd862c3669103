"""Stupid backoff (Brants et al.): S(w | h) = c(hw) / c(h), or 0.4 S(w | h') if hw is unseen.

An unseen word scores 1 / N, for a corpus of N tokens. The scores do not sum to 1.
"""

from ngramd.training.estimators.base import Redistribution
from ngramd.training.estimators.mle import MaximumLikelihood


class StupidBackoff(MaximumLikelihood):
    name = "stupid-backoff"
    redistribution = Redistribution.STUPID
