"""CTC decoding with boosts, as a stream and over HTTP, and its confidences.

The pruning is the default, and each fold has the weights that were tuned on the other.
"""

import io
import itertools
import json
import random
import time
from collections.abc import Iterator, Sequence
from functools import partial
from http.client import HTTPConnection
from statistics import median
from typing import Any
from urllib.parse import urlencode

import numpy as np
from rapidfuzz.distance import Levenshtein

import ngramd
from benchmarks.baselines.ctc_decoders import Emissions
from benchmarks.ctc_data import (
    FOLDS,
    Utterance,
    compute_error_rate,
    read_utterances,
    select_tuning_utterances,
    tune_weights,
)
from benchmarks.interleaved_timing import measure_rates, measure_seconds, split_into_shards
from benchmarks.processes import pin_to_cores
from benchmarks.report import Row
from benchmarks.servers import post_bytes, serve_ngramd
from benchmarks.workspace import MODEL, Workspace
from ngramd.schema.ctc import Transcript

CHUNK_FRAMES = 16
FRAMES_PER_HOUR = 180_000  # of wav2vec2
MAX_STREAM_ERROR_INCREASE = 0.2  # points
BOOST_COUNT = 1000
BOOST = 3.0
MAX_BOOST_SLOWDOWN = 1.5


def measure_live_decoding(workspace: Workspace) -> Iterator[Row]:
    """Yield the cost of boosts, the accuracy and delay of streams, and that of confidences."""
    labels, utterances = read_utterances(workspace.require_option("emissions"))
    model = ngramd.load(workspace.get_file(MODEL))
    weights = [tune_weights(model, labels, select_tuning_utterances(utterances, f)) for f in FOLDS]
    decoders = [ngramd.CtcDecoder(model, labels, **values) for values in weights]
    transcripts = _decode_utterances(decoders, utterances)
    offline_rate = compute_error_rate(utterances, (transcript.text for transcript in transcripts))

    def compare_with_offline(name: str, texts: list[str]) -> Row:
        row = Row(name, "%", compute_error_rate(utterances, texts), "offline", offline_rate, 2)
        return row.require_below(round(offline_rate + MAX_STREAM_ERROR_INCREASE, 2))

    yield _measure_boosts(workspace, model, decoders, utterances)
    yield Row("CTC confidence", "area under ROC", _compute_roc_area(utterances, transcripts))
    delays: list[int] = []
    texts = [_stream_utterance(decoders[u.fold], u.emissions, delays) for u in utterances]
    yield compare_with_offline("CTC stream, word error rate", texts)
    for percentile in 50, 90, 99:
        name = f"CTC stream, from a word's end until it is stable, p{percentile}"
        yield Row(name, "frames", int(np.percentile(delays, percentile)))
    yield from _measure_long_stream(decoders[0], utterances)

    latencies_ms: list[float] = []
    with serve_ngramd(workspace, 1) as server, server.connect() as connection:
        fields = [{"labels": json.dumps(labels), **values} for values in weights]
        texts = [
            _stream_over_http(connection, fields[utterance.fold], utterance.emissions, latencies_ms)
            for utterance in utterances
        ]
    yield compare_with_offline("CTC stream over HTTP, word error rate", texts)
    yield Row("CTC stream over HTTP, median request", "ms", median(latencies_ms))


def _decode_utterances(
    decoders: Sequence[ngramd.CtcDecoder], utterances: Sequence[Utterance]
) -> list[Transcript]:
    return [decoders[item.fold].decode(item.emissions).ranking[0] for item in utterances]


def _measure_boosts(
    workspace: Workspace,
    model: ngramd.Model,
    decoders: Sequence[ngramd.CtcDecoder],
    utterances: Sequence[Utterance],
) -> Row:
    """Return the slowdown of `decoders` by boosts: known words, unknown ones, and pairs of both."""
    words = [word for word in model.vocabulary() if word.isalpha() and len(word) > 3]
    sample = random.Random(0).sample(words, BOOST_COUNT)
    forms = itertools.cycle(["{0}", "{1}", "{0} {1}"])
    boosts = {next(forms).format(word, word[::-1]): BOOST for word in sample}
    boosted = [decoder.replace_options(boosts=boosts) for decoder in decoders]
    _decode_utterances(boosted, utterances[: len(FOLDS)])  # which prepares the ranking's boosts
    functions = {
        "plain": partial(_decode_utterances, decoders),
        "boosted": partial(_decode_utterances, boosted),
    }
    shards = split_into_shards(utterances, workspace.rounds)
    with pin_to_cores(workspace.cores[:1]):
        rates = measure_rates(functions, shards, [1] * len(shards))
    slowdown = float(np.median(np.divide(rates["plain"], rates["boosted"])))
    row = Row(f"CTC decoding with {BOOST_COUNT:,} boosts", "x the time without", slowdown)
    return row.require_below(MAX_BOOST_SLOWDOWN)


def _compute_roc_area(utterances: Sequence[Utterance], transcripts: Sequence[Transcript]) -> float:
    """Return the probability that a correct word has a higher confidence than an incorrect one."""
    correct: list[float] = []
    incorrect: list[float] = []
    for utterance, transcript in zip(utterances, transcripts, strict=True):
        for edit in Levenshtein.opcodes(transcript.text.lower().split(), utterance.reference):
            words = transcript.words[edit.src_start : edit.src_end]
            (correct if edit.tag == "equal" else incorrect).extend(w.confidence for w in words)
    return float(1 + np.sign(np.subtract.outer(correct, incorrect)).mean()) / 2


def _stream_utterance(decoder: ngramd.CtcDecoder, emissions: Emissions, delays: list[int]) -> str:
    """Return the streamed text of `emissions`; add to `delays` that of each word, in frames."""
    stream = decoder.create_stream()
    for start in range(0, len(emissions), CHUNK_FRAMES):
        end = min(start + CHUNK_FRAMES, len(emissions))
        delays += [end - word.end for word in stream.feed(emissions[start:end]).new_words]
    return stream.finish().ranking[0].text


def _measure_long_stream(
    decoder: ngramd.CtcDecoder, utterances: Sequence[Utterance]
) -> Iterator[Row]:
    """Yield the time for a chunk in the first and the last pass over `utterances` in an hour."""
    frames = np.concatenate([utterance.emissions for utterance in utterances])
    chunks = np.split(frames, range(CHUNK_FRAMES, len(frames), CHUNK_FRAMES))
    stream = decoder.create_stream()
    medians_us = [
        1e6 * median(measure_seconds(stream.feed, chunk) for chunk in chunks)
        for _ in range(FRAMES_PER_HOUR // len(frames) + 1)
    ]
    yield Row("CTC stream, a chunk after an hour", "us", medians_us[-1], "at first", medians_us[0])


def _stream_over_http(
    connection: HTTPConnection,
    fields: dict[str, Any],
    emissions: Emissions,
    latencies_ms: list[float],
) -> str:
    """Return the text of `emissions` by partial requests with `fields`; record `latencies_ms`."""
    words: list[str] = []
    start = 0
    for end in range(CHUNK_FRAMES, len(emissions) + CHUNK_FRAMES, CHUNK_FRAMES):
        is_last = end >= len(emissions)
        query = fields | {"context": " ".join(words), "eos" if is_last else "partial": "true"}
        path = f"/v1/decode/ctc?{urlencode(query)}"
        np.save(body := io.BytesIO(), emissions[start:end])
        start_s = time.perf_counter()
        response = post_bytes(connection, path, body.getvalue())
        latencies_ms.append(1e3 * (time.perf_counter() - start_s))
        result = json.loads(response)
        words += (result["ranking"][0]["text"] if is_last else result["stable_text"]).split()
        start += result.get("stable_frames", 0)
    return " ".join(words)
