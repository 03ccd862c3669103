"""Next-token scores as an array, and their shallow fusion with whisper-tiny, on one core."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import xxhash
from rapidfuzz.distance import Levenshtein

import ngramd
from benchmarks.interleaved_timing import split_into_batches
from benchmarks.report import Row, log_progress
from benchmarks.speech import SAMPLE_RATE, VOICES, read_speech, synthesize_speech
from benchmarks.workspace import MODEL, Workspace, read_sentences
from ngramd.base_model import BaseModel
from ngramd.common.arrays import Int64Array

WHISPER = "openai/whisper-tiny"
BLOCK_SIZE, BLOCK_PERIOD = 100, 10  # every tenth block of 100 lines is held out
TUNING_COUNT, TEST_COUNT, TIMED_COUNT = 60, 200, 6  # of sentences
BEAM_TEST_COUNT = 100  # beam search takes ten times as long as greedy search in batches
BEAM_COUNT, GREEDY_BATCH_SIZE, MAX_NEW_TOKENS = 5, 20, 64
GRID = [
    {"lm_weight": weight, "oov_penalty": penalty} for weight in (0.3, 0.5) for penalty in (0, 2)
]
STATE_COUNT = 500  # for each round
CORPUS_WORDS = 1_000_000  # of the general model


class Split(NamedTuple):
    training: list[str]
    tuning: list[str]  # for choosing options; no figure comes from them
    test: list[str]


def split_sentences(lines: Sequence[str]) -> Split:
    """Return `lines` split so that no sentence is in two parts.

    Whole blocks are held out, because neighbouring lines have the same speaker.
    """
    training, heldout = [], []
    for index, line in enumerate(lines):
        (training if index // BLOCK_SIZE % BLOCK_PERIOD else heldout).append(line)
    unseen = sorted(set(heldout) - set(training))
    Random(0).shuffle(unseen)
    return Split(training, unseen[:TUNING_COUNT], unseen[TUNING_COUNT:][:TEST_COUNT])


def measure_next_scores(workspace: Workspace) -> Iterator[Row]:
    """Yield the CPU time per value of `compute_next_log_probs`, for BEAM_COUNT states a call."""
    model = ngramd.load(workspace.get_file(MODEL))
    corpus = workspace.write_corpus_prefix(CORPUS_WORDS)
    small = ngramd.train(corpus, workspace.work / "next-small.ngram")
    suffix_array = ngramd.train(corpus, workspace.work / "next-array.ngram", kind="suffix-array")
    models = {
        "the main model": model,
        f"a model of {CORPUS_WORDS:,} words": small,
        "a suffix array": suffix_array,
        "a mixture of two": ngramd.mix([model, small]),
    }
    for name, model in models.items():
        states = _collect_states(model, workspace.sentences, STATE_COUNT * workspace.rounds)
        token_count = model.compute_next_log_probs(states[:1]).size
        durations_ns = []
        for shard in np.array_split(states, workspace.rounds):
            start_ns = time.process_time_ns()
            for row in range(0, len(shard), BEAM_COUNT):
                model.compute_next_log_probs(shard[row : row + BEAM_COUNT])
            durations_ns.append((time.process_time_ns() - start_ns) / len(shard) / token_count)
        label = f"Next-token scores of {name}, {token_count:,} tokens"
        yield Row(label, "ns/value", median(durations_ns)).require_below(4)


def _collect_states(model: BaseModel, sentences: Sequence[str], count: int) -> Int64Array:
    """Return the first `count` states that precede a word or the end of one of `sentences`."""
    token_ids = {token: index for index, token in enumerate(model.vocabulary())}
    states: list[Int64Array] = []
    for sentence in sentences:
        states.append(model.get_start_states(1))
        for word in sentence.split():
            states.append(model.advance_states(states[-1], [token_ids.get(word, 0)]))
        if len(states) >= count:
            break
    return np.concatenate(states[:count])


class Recognizer:
    """whisper-tiny on one thread. Speech and encoder outputs are cached in `directory`."""

    def __init__(self, directory: Path) -> None:
        import torch
        from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor

        torch.set_num_threads(1)
        self.processor = AutoProcessor.from_pretrained(WHISPER)
        self._whisper = AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER).requires_grad_(False)
        self._directory = directory
        self.tokenizer = self.processor.tokenizer
        self.tokenizer.save_pretrained(directory)
        self.tokenizer_path = directory / "tokenizer.json"

    def compute_encoder_output(self, sentence: str, voice: str) -> Any:
        """Return the encoder's output for `sentence`, spoken by `voice`."""
        path = self._get_path(sentence, voice, "wav")
        if not path.exists():
            synthesize_speech(sentence, path, voice)
        inputs = self.processor(read_speech(path), sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return self._whisper.model.encoder(inputs.input_features).last_hidden_state

    def load_encoder_output(self, sentence: str, voice: str) -> Any:
        """Return `compute_encoder_output(sentence, voice)`, from the cache if it is there."""
        import torch

        path = self._get_path(sentence, voice, "pt")
        if not path.exists():
            torch.save(self.compute_encoder_output(sentence, voice), path)
        return torch.load(path)

    def transcribe_batch(
        self, encoder_outputs: Sequence[Any], beam_count: int, processors: list[Any]
    ) -> list[str]:
        """Return the text of each of `encoder_outputs`, under the logits `processors`."""
        import torch
        from transformers.modeling_outputs import BaseModelOutput

        token_ids = self._whisper.generate(
            encoder_outputs=BaseModelOutput(torch.cat(list(encoder_outputs))),
            language="en",
            num_beams=beam_count,
            max_new_tokens=MAX_NEW_TOKENS,
            logits_processor=processors,
        )
        return list(self.processor.batch_decode(token_ids, skip_special_tokens=True))

    def transcribe_sentences(
        self, sentences: Sequence[str], beam_count: int, processors: list[Any]
    ) -> list[str]:
        """Return the transcript of the speech of each of `sentences`."""
        texts = []
        batch_size = GREEDY_BATCH_SIZE if beam_count == 1 else 1
        for batch in split_into_batches(_assign_voices(sentences), batch_size):
            outputs = [self.load_encoder_output(*utterance) for utterance in batch]
            texts += self.transcribe_batch(outputs, beam_count, processors)
        return texts

    def _get_path(self, sentence: str, voice: str, suffix: str) -> Path:
        return self._directory / f"{voice}-{xxhash.xxh64_hexdigest(sentence.encode())}.{suffix}"


def measure_fusion_errors(workspace: Workspace) -> Iterator[Row]:
    """Yield whisper-tiny's word error rates on `--domain`, alone and with fusion."""
    from ngramd.transformers import NgramLogitsProcessor

    recognizer = Recognizer(workspace.work / "speech")
    model, split = _prepare_domain(workspace, recognizer)
    normalizers: dict[str, Callable[[str], list[str]]] = {
        "without case and punctuation": _split_words,
        "after Whisper's normalizer": lambda text: recognizer.tokenizer.normalize(text).split(),
    }
    default = NgramLogitsProcessor(model, recognizer.tokenizer)
    candidates = [NgramLogitsProcessor(model, recognizer.tokenizer, **item) for item in GRID]
    tuned = _select_processor(recognizer, split.tuning, candidates)
    for beam_count, sentences in ((1, split.test), (BEAM_COUNT, split.test[:BEAM_TEST_COUNT])):
        plain = recognizer.transcribe_sentences(sentences, beam_count, [])
        for setting, processor in (("default", default), ("tuned", tuned)):
            fused = recognizer.transcribe_sentences(sentences, beam_count, [processor])
            records = zip(sentences, plain, fused, strict=True)
            workspace.write_records(f"fusion-{setting}-{beam_count}", records)
            for name, normalize in normalizers.items():
                plain_rate = _compute_error_rate(sentences, plain, normalize)
                fused_rate = _compute_error_rate(sentences, fused, normalize)
                label = f"Word error rate {name}, {setting} fusion, num_beams={beam_count}"
                row = Row(label, "%", fused_rate, "whisper-tiny alone", plain_rate, decimals=1)
                yield row.require_below(round(0.75 * plain_rate, 2))


def _select_processor(
    recognizer: Recognizer, sentences: Sequence[str], candidates: Sequence[Any]
) -> Any:
    """Return the first of the `candidates` with the fewest greedy word errors on `sentences`."""
    error_rates = []
    for processor in candidates:
        texts = recognizer.transcribe_sentences(sentences, 1, [processor])
        error_rates.append(_compute_error_rate(sentences, texts, _split_words))
        log_progress(f"{processor.options}: {error_rates[-1]:.1f}%")
    return candidates[error_rates.index(min(error_rates))]


def measure_fusion_time(workspace: Workspace) -> Iterator[Row]:
    """Yield the processor's CPU time, relative to the rest of transcribing one utterance."""
    recognizer = Recognizer(workspace.work / "speech")
    domain_model, split = _prepare_domain(workspace, recognizer)
    general_model = ngramd.train(
        workspace.write_corpus_prefix(CORPUS_WORDS),
        workspace.work / "fusion-general.ngram",
        tokenizer=recognizer.tokenizer_path,
    )
    utterances = _assign_voices(split.test[:TIMED_COUNT])
    outputs = [recognizer.load_encoder_output(*utterance) for utterance in utterances]
    start_s = time.process_time()
    for utterance in utterances:
        recognizer.compute_encoder_output(*utterance)
    encoder_s = time.process_time() - start_s
    for model in (domain_model, general_model):
        for beam_count in (1, BEAM_COUNT):
            fusion_s, decoder_s = _time_decoding(recognizer, model, outputs, beam_count)
            label = f"Fusion of {model.info.vocabulary_size:,} tokens, num_beams={beam_count}"
            total_share = 100 * fusion_s / (encoder_s + decoder_s)
            yield Row(label, "% of Whisper's time", total_share).require_below(10)
            yield Row(label, "% of its decoder's time", 100 * fusion_s / decoder_s)


def _time_decoding(
    recognizer: Recognizer, model: ngramd.Model, encoder_outputs: Sequence[Any], beam_count: int
) -> tuple[float, float]:
    """Return the CPU seconds in the processor of `model`, and in the rest of the decoding."""
    from ngramd.transformers import NgramLogitsProcessor

    durations_s = []

    class TimedProcessor(NgramLogitsProcessor):
        def __call__(self, input_ids: Any, scores: Any) -> Any:
            call_start_s = time.process_time()
            scores = super().__call__(input_ids, scores)
            durations_s.append(time.process_time() - call_start_s)
            return scores

    processor = TimedProcessor(model, recognizer.processor)
    recognizer.transcribe_batch(encoder_outputs[:1], 1, [processor])  # builds its tables
    durations_s.clear()
    start_s = time.process_time()
    for output in encoder_outputs:
        recognizer.transcribe_batch([output], beam_count, [processor])
    return sum(durations_s), time.process_time() - start_s - sum(durations_s)


def _prepare_domain(workspace: Workspace, recognizer: Recognizer) -> tuple[ngramd.Model, Split]:
    """Return a model of `--domain`, and the split of its sentences."""
    split = split_sentences(list(read_sentences(workspace.require_option("domain"))))
    word_count = sum(len(sentence.split()) for sentence in split.test)
    log_progress(f"{len(split.test)} test sentences have {word_count:,} words.")
    path = workspace.work / "fusion-domain.ngram"
    model = ngramd.train(split.training, path, tokenizer=recognizer.tokenizer_path)
    return model, split


def _assign_voices(sentences: Sequence[str]) -> list[tuple[str, str]]:
    return [(text, VOICES[index % len(VOICES)]) for index, text in enumerate(sentences)]


def _split_words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)*", text.lower())


def _compute_error_rate(
    references: Sequence[str], hypotheses: Sequence[str], normalize: Callable[[str], list[str]]
) -> float:
    expected = list(map(normalize, references))
    error_count = sum(map(Levenshtein.distance, expected, map(normalize, hypotheses)))
    return 100 * error_count / sum(map(len, expected))
