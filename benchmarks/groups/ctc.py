"""CTC beam search against flashlight-text and pyctcdecode, on one core.

Each decoder has the weights with its fewest word errors on the same utterances.
"""

import json
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from rapidfuzz.distance import Levenshtein

import ngramd
from benchmarks.baselines.ctc_decoders import BEAM, Decoder, load_flashlight, load_pyctcdecode
from benchmarks.interleaved_timing import call_for_each, measure_rates, split_into_shards
from benchmarks.processes import pin_to_cores
from benchmarks.report import NGRAMD, Row, compare_rates, log_progress
from benchmarks.workspace import MODEL, PROBING, Workspace
from ngramd.io.text_files import read_lines

# By name: the loader, the (LM weight, word bonus) pairs to try, and the target speedup.
BASELINES = {
    "flashlight-text": (load_flashlight, [(1.2, -1.0), (1.6, -1.0), (2.0, -1.0), (1.6, 1.0)], 10),
    "pyctcdecode": (load_pyctcdecode, [(0.3, 0.5), (0.4, 0.5), (0.5, 1.0), (0.6, 0.5)], 5),
}
SPECIAL_TOKEN_COUNT = 3


def compare_decoders(workspace: Workspace) -> Iterator[Row]:
    """Yield the word error rate and the speed, against each of BASELINES."""
    directory = workspace.require_option("emissions")
    labels = json.loads((directory / "labels.json").read_text(encoding="utf-8"))
    records = list(map(json.loads, read_lines(directory / "manifest.jsonl")))
    emissions = [np.load(directory / record["file"]).astype(np.float32) for record in records]
    references = [record["reference"].lower().split() for record in records]

    def compute_error_rate(decoder: Decoder) -> float:
        hypotheses = (decoder(utterance).lower().split() for utterance in emissions)
        error_count = sum(map(Levenshtein.distance, references, hypotheses))
        return 100 * error_count / sum(map(len, references))

    model = ngramd.load(workspace.get_file(MODEL))
    tuning = model.tune_ctc(emissions, map(" ".join, references), labels, beam=BEAM)
    weights = {name: getattr(tuning, name) for name in ("lm_weight", "word_bonus", "oov_penalty")}
    decode = partial(model.decode_ctc, labels=labels, beam=BEAM, **weights)
    decoders: dict[str, Decoder] = {NGRAMD: lambda utterance: decode(utterance).ranking[0].text}
    error_rate = compute_error_rate(decoders[NGRAMD])

    vocabulary: Sequence[str] = list(model.vocabulary())[SPECIAL_TOKEN_COUNT:]
    for name, (load_baseline, grid, _) in BASELINES.items():
        make_decoder = load_baseline(workspace.get_file(PROBING), vocabulary, labels)
        error_rates = {pair: compute_error_rate(make_decoder(*pair)) for pair in grid}
        log_progress(f"{name}, word error rate by weights: {error_rates}")
        best_pair = min(grid, key=error_rates.__getitem__)
        decoders[name] = make_decoder(*best_pair)
        row = Row("CTC word error rate", "%", error_rate, name, error_rates[best_pair], decimals=2)
        yield row.require_below(error_rates[best_pair])

    functions = {name: partial(call_for_each, decoder) for name, decoder in decoders.items()}
    shards = split_into_shards(emissions, workspace.rounds)
    with pin_to_cores(workspace.cores[:1]):
        rates = measure_rates(functions, shards, [sum(map(len, shard)) for shard in shards])
    for name, (_, _, target) in BASELINES.items():
        row = compare_rates("CTC decoding", "frames/s", {k: rates[k] for k in (NGRAMD, name)})
        yield row.require_speedup(target)
