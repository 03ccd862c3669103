"""The estimators, one in each module.

To add one, subclass `Estimator`, list it here, and add its name to `SmoothingName`.
"""

from typing import Any

from ngramd.errors import InputError
from ngramd.schema.training import SmoothingName
from ngramd.training.estimators.absolute import Absolute
from ngramd.training.estimators.add_k import AddK, Laplace
from ngramd.training.estimators.base import Estimator
from ngramd.training.estimators.good_turing import GoodTuring
from ngramd.training.estimators.jelinek_mercer import JelinekMercer
from ngramd.training.estimators.katz import Katz
from ngramd.training.estimators.kneser_ney import KneserNey
from ngramd.training.estimators.linear import Linear
from ngramd.training.estimators.mle import MaximumLikelihood
from ngramd.training.estimators.stupid_backoff import StupidBackoff
from ngramd.training.estimators.witten_bell import WittenBell

_CLASSES: list[type[Estimator]] = [
    KneserNey,
    MaximumLikelihood,
    AddK,
    Laplace,
    JelinekMercer,
    Absolute,
    Linear,
    GoodTuring,
    Katz,
    WittenBell,
    StupidBackoff,
]
ESTIMATORS = {estimator.name: estimator for estimator in _CLASSES}


def create_estimator(name: SmoothingName, order: int, **options: Any) -> Estimator:
    """Return the estimator `name` for `order`, with those `options` that are not None."""
    set_options = {option: value for option, value in options.items() if value is not None}
    for option in sorted(set_options.keys() - ESTIMATORS[name].options):
        accepting_names = " or ".join(other.name for other in _CLASSES if option in other.options)
        raise InputError(f"{option} applies to smoothing {accepting_names}, not {name}.", option)
    return ESTIMATORS[name](order, **set_options)
