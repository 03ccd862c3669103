"""whisper-tiny and wav2vec2 on synthesized speech, set up by the code of docs/transformers.md."""

import os
import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ngramd
from benchmarks.speech import SAMPLE_RATE, read_speech

PROJECT = Path(__file__).parents[3]
FERRY, HERON = "the ferry moors at the north pier", "a heron sits on the mast"
FERRY_SAMPLES, HERON_SAMPLES = (
    read_speech(PROJECT / f"tests/fixtures/speech/{name}.wav") for name in ("ferry", "heron")
)
# Neither spoken sentence is in the corpus.
CORPUS = [
    "the ferry moors at noon",
    "a barge moors at the north pier",
    "we wait at the north pier",
    "a heron sits on the deck",
    "a gull sits on the mast",
    "the ferry passes the mast",
]


def normalize_text(text):
    return " ".join(re.findall(r"[\w']+", text.lower()))


def run_manual_blocks(directory, repository, *indices):
    """Return the variables after the manual's blocks at `indices`, which load `repository`."""
    import torch
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(repository, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except OSError as error:
        skip_or_fail = pytest.fail if os.environ.get("CI") else pytest.skip
        skip_or_fail(f"{repository} cannot be downloaded: {error}")
    torch.set_num_threads(1)
    page = (PROJECT / "docs/transformers.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == 3
    variables = {"samples": FERRY_SAMPLES, "directory": directory}
    (directory / "corpus.txt").write_text("\n".join(CORPUS))
    with chdir(directory):
        for index in indices:
            exec(blocks[index], variables)
    return variables


@pytest.fixture(scope="module")
def fusion_example(tmp_path_factory):
    return run_manual_blocks(tmp_path_factory.mktemp("whisper"), "openai/whisper-tiny", 0, 2)


@pytest.fixture(scope="module")
def ctc_example(tmp_path_factory):
    return run_manual_blocks(tmp_path_factory.mktemp("ctc"), "facebook/wav2vec2-base-960h", 1)


@pytest.fixture(scope="module")
def processors(fusion_example):
    """With so small a corpus, `<unk>` is nearly as probable as a word, so it gets a penalty."""
    from ngramd.transformers import NgramLogitsProcessor

    model, processor = fusion_example["model"], fusion_example["processor"]
    return [NgramLogitsProcessor(model, processor, lm_weight=0.5, oov_penalty=2)]


def transcribe(example, recordings, **options):
    processor = example["processor"]
    is_long = max(map(len, recordings)) > 30 * SAMPLE_RATE
    inputs = processor(
        recordings,
        sampling_rate=SAMPLE_RATE,
        return_tensors="pt",
        return_attention_mask=True,
        **({"truncation": False, "padding": "longest"} if is_long else {}),
    )
    token_ids = example["whisper"].generate(**inputs, language="en", max_new_tokens=40, **options)
    return list(map(normalize_text, processor.batch_decode(token_ids, skip_special_tokens=True)))


def test_manual_examples_of_fusion_and_states_run(fusion_example):
    assert normalize_text(fusion_example["text"]).endswith("at the north pier")
    assert len(fusion_example["states"]) == 3


def test_beam_search_with_fusion_corrects_what_whisper_alone_misses(fusion_example, processors):
    assert transcribe(fusion_example, [FERRY_SAMPLES], num_beams=5) != [FERRY]
    texts = transcribe(fusion_example, [FERRY_SAMPLES], num_beams=5, logits_processor=processors)
    assert texts == [FERRY]


def test_first_token_of_training_is_the_one_that_whisper_emits(fusion_example):
    tokenizer = fusion_example["processor"].tokenizer
    emitted = tokenizer.convert_ids_to_tokens(fusion_example["token_ids"][0].tolist())[0]
    assert emitted.startswith("Ġ")
    assert fusion_example["model"].explain("the ferry").per_token[0].token == "Ġthe"


def test_greedy_fusion_transcribes_a_batch_with_a_prompt(fusion_example, processors):
    prompt_ids = fusion_example["processor"].get_prompt_ids("By the sea.", return_tensors="pt")
    options = {"prompt_ids": prompt_ids, "logits_processor": processors}
    assert transcribe(fusion_example, [FERRY_SAMPLES, HERON_SAMPLES], **options) == [FERRY, HERON]


def test_fusion_of_long_audio_transcribes_each_sentence_of_each_window(fusion_example, processors):
    samples = np.zeros(34 * SAMPLE_RATE, np.float32)
    for start_s, speech in ((0, HERON_SAMPLES), (3, FERRY_SAMPLES), (31, HERON_SAMPLES)):
        samples[start_s * SAMPLE_RATE :][: len(speech)] = speech
    options = {"return_timestamps": True, "condition_on_prev_tokens": True}
    texts = transcribe(fusion_example, [samples], logits_processor=processors, **options)
    assert texts == [f"{HERON} {FERRY} {HERON}"]


def test_pipeline_corrects_words_and_returns_their_times(ctc_example):
    assert ctc_example["text"] == FERRY
    chunks = ctc_example["result"]["chunks"]
    assert [chunk["text"] for chunk in chunks] == FERRY.split()
    times_s = np.ravel([chunk["timestamp"] for chunk in chunks])
    assert (np.diff(times_s) >= 0).all()
    assert (times_s[0], times_s[-1]) == approx((0, len(FERRY_SAMPLES) / SAMPLE_RATE), abs=0.35)


def test_chunked_pipeline_equals_pyctcdecode_in_words_and_times(ctc_example, monkeypatch):
    from ngramd import kenlm
    from ngramd.transformers import create_ctc_decoder

    pyctcdecode = pytest.importorskip("pyctcdecode")
    recognizer, directory = ctc_example["recognizer"], ctc_example["directory"]
    ngramd.convert(directory / "words.ngram", directory / "words.arpa")
    columns = recognizer.tokenizer.get_vocab()
    labels = [label.lower() for label in sorted(columns, key=columns.get)]
    monkeypatch.setattr(pyctcdecode.decoder, "kenlm", kenlm, raising=False)
    monkeypatch.setattr(pyctcdecode.language_model, "kenlm", kenlm, raising=False)
    samples = np.concatenate([FERRY_SAMPLES, np.zeros(SAMPLE_RATE // 2, np.float32), HERON_SAMPLES])
    options = {"chunk_length_s": 3, "stride_length_s": 0.5, "decoder_kwargs": {"beam_width": 50}}
    path, results = str(directory / "words.arpa"), []
    for decoder in (pyctcdecode.build_ctcdecoder(labels, path), create_ctc_decoder(path, labels)):
        monkeypatch.setattr(recognizer, "decoder", decoder)
        results.append(recognizer(samples, return_timestamps="word", **options))
    expected, actual = results
    assert actual["text"] == f"{FERRY} {HERON}"
    expected_times = {chunk["text"]: chunk["timestamp"] for chunk in expected["chunks"]}
    actual_times = {chunk["text"]: chunk["timestamp"] for chunk in actual["chunks"]}
    for word in ("north", "sits", "on"):
        assert actual_times[word] == approx(expected_times[word], abs=0.021)  # one frame
