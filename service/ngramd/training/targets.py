"""Checking and writing a target that is either a model or an ARPA file."""

from pathlib import Path

from ngramd.common.sizes import parse_size
from ngramd.errors import InputError
from ngramd.execution.job import Job
from ngramd.execution.spill import SpillStore
from ngramd.formats.arpa_writer import write_arpa
from ngramd.formats.unigrams import needs_tokenizer
from ngramd.io.outputs import ARPA_FILE, check_model_output, check_output
from ngramd.models.loader import SUFFIX, StoredModel, open_model
from ngramd.models.ngram.geometry import UNQUANTIZED_BITS
from ngramd.schema.training import RewriteOptions
from ngramd.tokenization.base import Tokenizer
from ngramd.tokenization.config import TokenizerConfig
from ngramd.tokenization.factory import load_tokenizer
from ngramd.training.tables.estimated_model import EstimatedModel
from ngramd.training.tables.export import iter_sorted_ngrams, stream_ngrams
from ngramd.training.tables.writer import write_model

ARPA_SUFFIXES = tuple(f".arpa{suffix}" for suffix in ("", ".gz", ".bz2", ".xz", ".zst"))
SORT_BYTES_PER_WORD = 40  # of the largest order, while an export sorts it


def is_arpa_target(target: Path) -> bool:
    """Return whether the name of `target` denotes an ARPA file."""
    return target.name.lower().endswith(ARPA_SUFFIXES)


def check_target(
    target: Path, options: RewriteOptions, *inputs: object, parameter: str = "target"
) -> None:
    """Raise InputError unless `target` can be written with `options` and is none of `inputs`."""
    if is_arpa_target(target):
        for name in ("bits", "max_size"):
            if getattr(options, name) is not None:
                raise InputError(f"{name} applies to a model, not to ARPA. Leave it out.", name)
        check_output(target, ARPA_FILE, *inputs, parameter=parameter)
    elif target.suffix == SUFFIX:
        check_model_output(target, *inputs, parameter=parameter)
    else:
        raise InputError(f"{parameter} must end in {SUFFIX} or .arpa, got {target}.", parameter)
    if options.max_size is not None:
        parse_size(options.max_size, "max_size")


def write_target(
    target: Path,
    estimate: EstimatedModel,
    store: SpillStore,
    tokenizer: Tokenizer | None,
    options: RewriteOptions,
    job: Job,
) -> StoredModel:
    """Write `estimate` to `target`, and return the model that was written or exported as ARPA.

    `tokenizer` is None if it is unknown, in which case an ARPA file does not record one.
    """
    model_tokenizer = tokenizer or load_tokenizer(TokenizerConfig())
    if not is_arpa_target(target):
        max_size = None if options.max_size is None else parse_size(options.max_size, "max_size")
        write_model(target, estimate, model_tokenizer, options.bits, max_size, job, store)
        return open_model(target)
    model_path = job.work_directory / "export" / (target.name.partition(".")[0] + SUFFIX)
    model_path.parent.mkdir(exist_ok=True)
    write_model(model_path, estimate, model_tokenizer, UNQUANTIZED_BITS, None, job, store)
    stored = open_model(model_path)  # the memory map outlives the file
    export_arpa(stored, target, job, tokenizer)
    return stored


def export_arpa(stored: StoredModel, target: Path, job: Job, tokenizer: Tokenizer | None) -> None:
    """Write `stored` to `target` as ARPA, with `tokenizer` in a comment unless it is implied.

    The n-grams are sorted, as some readers require, if that fits in the job's memory limit.
    """
    model = stored.get_ngram_model()
    if model.rule != "backoff" and model.order > 1:
        difference = (
            "an unseen context has the weight 0.4, and in ARPA always 1"
            if model.rule == "stupid"
            else "a context's unseen words have equal scores, whereas ARPA backs off"
        )
        raise InputError(
            f"ARPA cannot express {model.header.smoothing.name} smoothing: {difference}. Train "
            "with kneser-ney, katz, witten-bell or jelinek-mercer to export.",
            "target",
        )
    stream = stream_ngrams(model)._replace(counts=model.header.ngrams)
    word_count = max(order * count for order, count in enumerate(model.header.entries, 1))
    if SORT_BYTES_PER_WORD * word_count <= job.memory_limit:
        orders = iter_sorted_ngrams(model)
        stream = stream._replace(unigrams=next(orders), higher_orders=orders)
    if tokenizer is not None and (tokenizer.config != TokenizerConfig() or needs_tokenizer(stream)):
        stream = stream._replace(tokenizer_config=tokenizer.config)
    write_arpa(target, stream, job.workers)
