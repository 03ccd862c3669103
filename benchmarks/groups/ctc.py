"""CTC beam search against flashlight-text and pyctcdecode at equal accuracy, on one core.

On one fold, each decoder gets the weights with its fewest word errors, and then its fastest pruning
within a common error rate. Those settings are scored and timed on the other fold.
"""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import ngramd
from benchmarks.baselines.ctc_decoders import (
    Decoder,
    DecoderFactory,
    load_flashlight,
    load_pyctcdecode,
)
from benchmarks.ctc_data import (
    FOLDS,
    Utterance,
    compute_error_rate,
    read_utterances,
    select_tuning_utterances,
    tune_weights,
)
from benchmarks.interleaved_timing import measure_rates, split_into_shards
from benchmarks.processes import pin_to_cores
from benchmarks.report import NGRAMD, Row, compare_rates, log_progress
from benchmarks.workspace import MODEL, PROBING, Workspace

Settings: TypeAlias = dict[str, Any]
Grid: TypeAlias = Mapping[str, Sequence[float | None]]

FLASHLIGHT, PYCTCDECODE = "flashlight-text", "pyctcdecode"
TARGET_SPEEDUPS = {FLASHLIGHT: 8, PYCTCDECODE: 5}
# The common error rate is this many points above the lowest that both decoders reach.
ERROR_TOLERANCE = 0.2
BEAMS = (50, 100, 25, 12)
# The first value of each is the setting with which the weights are chosen.
PRUNING_GRIDS: dict[str, Grid] = {
    NGRAMD: {"beam": BEAMS, "beam_threshold": (10, 8, 7, 6), "label_threshold": (None, 6, 5, 4)},
    FLASHLIGHT: {"beam": BEAMS, "threshold": (10, 8, 7, 6), "tokens": (5, 8, 3, 2)},
    PYCTCDECODE: {"beam": BEAMS, "threshold": (7, 10, 5), "label_threshold": (5, 3)},
}
WEIGHT_GRIDS: dict[str, Grid] = {
    FLASHLIGHT: {"lm_weight": (1.2, 1.6, 2.0), "word_bonus": (-2, -1, 0, 1)},
    PYCTCDECODE: {"lm_weight": (0.3, 0.45, 0.6), "word_bonus": (-0.5, 0.5, 1.5)},
}
SPECIAL_TOKEN_COUNT = 3


class Trial(NamedTuple):
    settings: Settings
    error_rate: float
    cpu_s: float


def compare_decoders(workspace: Workspace) -> Iterator[Row]:
    """Yield the word error rate and the speed, against each baseline."""
    labels, utterances = read_utterances(workspace.require_option("emissions"))
    model = ngramd.load(workspace.get_file(MODEL))
    vocabulary = list(model.vocabulary())[SPECIAL_TOKEN_COUNT:]
    factories: dict[str, DecoderFactory] = {
        NGRAMD: partial(_make_decoder, model, labels),
        FLASHLIGHT: load_flashlight(workspace.get_file(PROBING), vocabulary, labels),
        PYCTCDECODE: load_pyctcdecode(workspace.get_file(PROBING), vocabulary, labels),
    }

    @cache
    def run_trials(name: str, fold: int) -> list[Trial]:
        tuning = select_tuning_utterances(utterances, fold)
        if name == NGRAMD:
            weights = tune_weights(model, labels, tuning)
        else:
            pruning = {key: values[0] for key, values in PRUNING_GRIDS[name].items()}
            weight_trials = _try_grid(factories[name], pruning, WEIGHT_GRIDS[name], tuning)
            weights = min(weight_trials, key=lambda trial: trial.error_rate).settings
        return _try_grid(factories[name], weights, PRUNING_GRIDS[name], tuning)

    for baseline, target in TARGET_SPEEDUPS.items():
        decoders: dict[str, list[Decoder]] = {NGRAMD: [], baseline: []}  # by fold
        for fold in FOLDS:
            lowest_rates = (min(t.error_rate for t in run_trials(name, fold)) for name in decoders)
            max_error_rate = max(lowest_rates) + ERROR_TOLERANCE
            for name, fold_decoders in decoders.items():
                accurate = [t for t in run_trials(name, fold) if t.error_rate <= max_error_rate]
                fastest = min(accurate, key=lambda trial: trial.cpu_s)
                log_progress(f"{name}, fold {fold}, within {max_error_rate:.2f}%: {fastest}")
                fold_decoders.append(factories[name](**fastest.settings))
        yield from _compare_on_scored_folds(workspace, decoders, utterances, baseline, target)


def _make_decoder(model: ngramd.Model, labels: list[str], **settings: Any) -> Decoder:
    decoder = ngramd.CtcDecoder(model, labels, **settings)
    return lambda emissions: decoder.decode(emissions).ranking[0].text


def _try_grid(
    factory: DecoderFactory, settings: Settings, grid: Grid, utterances: Sequence[Utterance]
) -> list[Trial]:
    """Return a trial on `utterances` of `settings`, updated by each combination in `grid`."""
    trials = []
    for values in itertools.product(*grid.values()):
        trial_settings = settings | dict(zip(grid, values, strict=True))
        decoder = factory(**trial_settings)
        start_s = time.thread_time()
        texts = [decoder(utterance.emissions) for utterance in utterances]
        cpu_s = time.thread_time() - start_s
        trials.append(Trial(trial_settings, compute_error_rate(utterances, texts), cpu_s))
    return trials


def _decode_by_fold(decoders: Sequence[Decoder], utterances: Sequence[Utterance]) -> list[str]:
    return [decoders[utterance.fold](utterance.emissions) for utterance in utterances]


def _compare_on_scored_folds(
    workspace: Workspace,
    decoders: Mapping[str, Sequence[Decoder]],
    utterances: Sequence[Utterance],
    baseline: str,
    target: float,
) -> Iterator[Row]:
    """Yield the error rate and speed of `decoders` on `utterances`, with the speedup `target`."""
    functions = {name: partial(_decode_by_fold, by_fold) for name, by_fold in decoders.items()}
    errors = {name: compute_error_rate(utterances, f(utterances)) for name, f in functions.items()}
    row = Row("CTC word error rate", "%", errors[NGRAMD], baseline, errors[baseline], decimals=2)
    yield row.require_below(round(errors[baseline] + ERROR_TOLERANCE, 2))
    shards = split_into_shards(utterances, workspace.rounds)
    frame_counts = [sum(len(utterance.emissions) for utterance in shard) for shard in shards]
    with pin_to_cores(workspace.cores[:1]):
        rates = measure_rates(functions, shards, frame_counts)
    yield compare_rates("CTC decoding", "frames/s", rates).require_speedup(target)
