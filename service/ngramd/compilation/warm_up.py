"""Loading or compiling the kernels that requests to a model need, by running tiny requests."""

from contextlib import suppress

from ngramd.decoding.ctc.decoder import compile_ctc_kernels
from ngramd.errors import InputError
from ngramd.model import Model
from ngramd.schema.limits import LIBRARY_LIMITS
from ngramd.schema.results import Measure
from ngramd.scoring.scorer import Scorer
from ngramd.vocabulary.vocabulary import Vocabulary


def warm_up_scoring(model: Model) -> None:
    """Load the kernels that score and rank texts with `model`, under the default options."""
    model.rank(["É a", "zqxjk"])
    model.explain(["É a"], measure=_select_measure(model), details=False)


def warm_up_model(model: Model) -> None:
    """Load every kernel that a request to `model` can need, except those of spelling.

    The order is that of `ngramd serve` compiling them, so the most common requests come first.
    """
    warm_up_scoring(model)
    model.explain("É a", measure=_select_measure(model), context="a")
    model.rank(["É a"], context="a", following="a", boosts={"É a": 1.0}, details=True)
    model.next("a")
    model.next("a", prefix="a")
    model.rank(["a", "zqxjk"], history="a", selection="mbr", boosts={"zqxjk": 1.0})
    model.decode([["a", ""], ["a"]], top_k=2)
    model.decode(lattice={"start": 0, "end": 1, "arcs": [{"from": 0, "to": 1, "text": "a"}]})
    model.decode([[".", "a"]], distinct=True)
    with suppress(InputError):  # an unsmoothed model may have no token to sample
        model.generate(max_tokens=2, seed=0)
        model.generate(max_tokens=5, seed=0, top_p=0.5)
        model.generate(max_tokens=5, seed=0, top_k=2)
    with suppress(InputError):  # only a suffix array counts
        model.count("a")
    compile_ctc_kernels(Scorer(model.language_model, model.stored.tokenizer, LIBRARY_LIMITS))
    Vocabulary.from_text(b"a")  # as a mixture does for its merged vocabulary


def _select_measure(model: Model) -> Measure:
    return "perplexity" if model.language_model.normalized else "log_probability"
