import sys
import tracemalloc

import numpy as np
import pytest

import ngramd
from ngramd.decoding.ctc import stabilizer
from tests.emissions import LABELS, make_emissions

SENTENCES = ["the boat drifts slowly", "the river bends", "a goat sees the moon"]
WORDS = " ".join(SENTENCES).split()
PIECES = {  # by kind of label, the pieces of a word
    "letters": lambda word: [*word, "|"],
    "prefixed": lambda word: ["▁" + word[:2], *word[2:]],
    "suffixed": lambda word: [*word[:-1], word[-1] + "</w>"],
    "words": lambda word: [word],
}
SILENCE = make_emissions("_" * 16)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stream")

    def train_model(name, corpus=SENTENCES * 2, **options):
        return ngramd.train(corpus, directory / name, smoothing="witten-bell", **options)

    words = train_model("words.ngram", order=3)
    return {
        "words": words,
        "characters": train_model("characters.ngram", tokenizer="characters"),
        "mixture": ngramd.mix([words, train_model("bigrams.ngram", order=2)]),
        "chinese": train_model("chinese.ngram", ["三国志", "山"] * 2, tokenizer="characters"),
    }


def make_speech(kind, words, seed=0, noise=1.5):
    """Return noisy logits of `words`, with random repetitions and blanks, and their labels."""
    rng = np.random.default_rng(seed)
    labels = ["<blank>", *sorted({piece for word in WORDS for piece in PIECES[kind](word)})]
    columns = []
    for piece in (piece for word in words for piece in PIECES[kind](word)):
        columns += [labels.index(piece)] * rng.integers(1, 4) + [0] * rng.integers(1, 4)
    logits = rng.normal(0, noise, (len(columns), len(labels)))
    logits[np.arange(len(columns)), columns] += 10
    return logits, labels


def feed_chunks(stream, log_probs, chunk_size):
    """Feed `log_probs`, check that the stable text only grows, and return the partial results."""
    partials = [stream.feed(log_probs[:0])]
    for start in range(0, len(log_probs), chunk_size):
        partial = stream.feed(log_probs[start : start + chunk_size])
        assert partial.stable_text.startswith(partials[-1].stable_text)
        assert partial.text.startswith(partial.stable_text)
        assert partials[-1].stable_frames <= partial.stable_frames <= start + chunk_size
        partials.append(partial)
    return partials


def stream_statelessly(model, log_probs, labels, chunk_size, separator=" ", **options):
    """Return the text that an HTTP client gets, and the most frames that it had to keep."""
    texts, start, max_tail = [], 0, 0
    for end in range(chunk_size, len(log_probs), chunk_size):
        context = separator.join(texts)
        result = model.decode_ctc(
            log_probs[start:end], labels, context=context, partial=True, **options
        )
        texts += [result.stable_text] if result.stable_text else []
        start += result.stable_frames
        max_tail = max(max_tail, end - start)
    context = separator.join(texts)
    result = model.decode_ctc(log_probs[start:], labels, context=context, eos=True, **options)
    return separator.join([*texts, result.ranking[0].text]).strip(), max_tail


@pytest.mark.parametrize("chunk_size", [1, 7, 16, 1000])
@pytest.mark.parametrize(
    ("name", "kind"),
    [*(("words", kind) for kind in PIECES), ("characters", "letters"), ("mixture", "prefixed")],
)
def test_stream_and_partial_requests_equal_whole_utterance(models, name, kind, chunk_size):
    logits, labels = make_speech(kind, WORDS, seed=chunk_size)
    decoder = ngramd.CtcDecoder(models[name], labels, top_k=3)
    expected = decoder.decode(logits)
    assert expected.ranking[0].text.split() == WORDS

    stream = decoder.create_stream()
    partials = feed_chunks(stream, logits, chunk_size)
    assert stream.finish() == expected
    stable_words = [word.text for partial in partials for word in partial.new_words]
    assert stable_words == partials[-1].stable_text.split() == WORDS[: len(stable_words)]
    assert len(stable_words) >= len(WORDS) - 2
    assert stream_statelessly(models[name], logits, labels, chunk_size)[0].split() == WORDS


@pytest.mark.parametrize("kind", PIECES)
@pytest.mark.parametrize("max_delay", [0, 5, 150])
def test_stable_text_starts_final_text_in_heavy_noise(models, monkeypatch, kind, max_delay):
    monkeypatch.setattr(stabilizer, "HISTORY_FRAMES", 20)
    monkeypatch.setattr(stabilizer, "MAX_WORD_FRAMES", 12)
    monkeypatch.setattr(stabilizer, "MIN_PAUSE_FRAMES", 3)
    for seed in range(5):
        logits, labels = make_speech(kind, WORDS * 2, seed, noise=4)
        decoder = ngramd.CtcDecoder(models["words"], labels, beam=20, top_k=1 + seed % 2)
        stream = decoder.create_stream(max_delay=max_delay)
        stable_text = feed_chunks(stream, logits, 1 + 2 * seed)[-1].stable_text
        best = stream.finish().ranking[0]
        assert best.text.startswith(stable_text) and len(stable_text) > len(best.text) / 2
        times = [time for word in best.words for time in (word.start, word.end)]
        assert times == sorted(times)


def test_long_stream_has_words_and_frames_of_whole_recording(models):
    logits, labels = make_speech("letters", WORDS * 40)
    assert len(logits) > 6 * stabilizer.HISTORY_FRAMES
    decoder = ngramd.CtcDecoder(models["words"], labels)
    stream = decoder.create_stream()
    feed_chunks(stream, logits, 64)
    result, expected = stream.finish(), decoder.decode(logits)
    assert result.greedy == expected.greedy
    best, expected_best = result.ranking[0], expected.ranking[0]
    assert [(word.text, word.start, word.end) for word in best.words] == [
        (word.text, word.start, word.end) for word in expected_best.words
    ]
    assert best.total == pytest.approx(expected_best.total)


@pytest.mark.parametrize(
    "frames",
    ["_" * 16, " " * 16, "a" * 16, "ab_cd_ef_gh_ij_k", "{bg}oat_ {gb}oat_ the "],
    ids=["silence", "separator", "one label", "one word", "close hypotheses"],
)
def test_endless_input_takes_bounded_memory_and_tail(models, monkeypatch, frames):
    monkeypatch.setattr(stabilizer, "HISTORY_FRAMES", 100)
    chunk = np.tile(make_emissions(frames), (4, 1))
    options = {"lm_weight": 0, "word_bonus": 0, "beam": 16}
    stream = ngramd.CtcDecoder(models["words"], LABELS, **options).create_stream()
    start = make_emissions("the _______ b")
    stream.feed(start)
    tracemalloc.start()
    try:
        sizes = []
        for chunk_count in 50, 250:
            for _ in range(chunk_count):
                partial = stream.feed(chunk)
                assert len(partial.text) - len(partial.stable_text) < stabilizer.MAX_WORD_FRAMES
            sys._clear_type_cache()  # which retains up to 4,096 attribute names of kernel calls
            sizes.append((tracemalloc.get_traced_memory()[0], len(partial.text)))
    finally:
        tracemalloc.stop()
    byte_growth, text_growth = np.subtract(sizes[1], sizes[0])
    assert byte_growth < 32 * text_growth + 20_000  # only the transcript grows

    log_probs = np.concatenate([start, np.tile(chunk, (20, 1))])
    text, max_tail = stream_statelessly(models["words"], log_probs, LABELS, 64, **options)
    assert max_tail <= stabilizer.MAX_WORD_FRAMES + 64
    expected = models["words"].decode_ctc(log_probs, LABELS, **options).ranking[0].text
    assert len(text.replace(" ", "")) == len(expected.replace(" ", ""))


@pytest.mark.parametrize("beam", [1, 2, 5, 100])
def test_exactly_tied_texts_become_stable_after_max_delay(models, beam):
    is_possible = make_emissions("q{xz}q_ _" * 60) > -2
    log_probs = np.where(is_possible, 0, -np.inf)
    decoder = ngramd.CtcDecoder(models["words"], LABELS, lm_weight=0, beam=beam)
    stream = decoder.create_stream(max_delay=12)
    stable_text = feed_chunks(stream, log_probs, 5)[-1].stable_text
    text = stream.finish().ranking[0].text
    assert text.startswith(stable_text) and len(stable_text.split()) >= 58
    assert text.replace("z", "x").split() == ["qxq"] * 60


def test_pause_ends_word_that_no_label_ends(models):
    labels = ["<blank>", "▁the", "▁bo", "at"]
    silence = [["<blank>"]] * 160
    log_probs = make_emissions([["▁the"], ["▁bo"], ["at"], *silence, ["at"], ["▁the"]], labels)
    stream = ngramd.CtcDecoder(models["words"], labels, lm_weight=0.1).create_stream()
    assert feed_chunks(stream, log_probs[:-2], 16)[-1].stable_text == "the boat"
    stream.feed(log_probs[-2:])
    words = [(word.text, word.start) for word in stream.finish().ranking[0].words]
    assert words == [("the", 0), ("boat", 1), ("at", 163), ("the", 164)]


def test_stable_word_stays_when_later_frames_favor_another(models):
    log_probs = make_emissions("{ta}{h_}{e_} ______goat se_es the mo_on")
    decoder = ngramd.CtcDecoder(models["words"], LABELS, lm_weight=2)
    assert decoder.decode(log_probs).ranking[0].text == "a goat sees the moon"
    for max_delay, first_word in (150, "a"), (2, "the"):
        stream = decoder.create_stream(max_delay=max_delay)
        assert feed_chunks(stream, log_probs, 2)[-1].stable_text.startswith(first_word + " ")
        assert stream.finish().ranking[0].text == f"{first_word} goat sees the moon"


@pytest.mark.parametrize("has_byte_labels", [False, True])
def test_text_without_spaces_becomes_stable_by_characters(models, has_byte_labels):
    text = "三国志山" * 5
    pieces = [f"<0x{byte:02X}>" for byte in text.encode()] if has_byte_labels else list(text)
    labels = ["<blank>", *sorted(set(pieces))]
    frames = [[label] for piece in pieces for label in (piece, piece, "<blank>", "<blank>")]
    log_probs = make_emissions(frames, labels)
    options = {"lm_weight": 0.1}
    stream = ngramd.CtcDecoder(models["chinese"], labels, **options).create_stream()
    assert feed_chunks(stream, log_probs, 3)[-1].stable_text.startswith(text[:-2])
    assert stream.finish().ranking[0].text == text
    assert stream_statelessly(models["chinese"], log_probs, labels, 3, "", **options)[0] == text


def test_partial_request_does_not_cut_inside_boosted_phrase(models):
    log_probs = make_emissions("the river ______{bz}ends ____the")
    options = {"boosts": {"river zends": 40}}
    text = stream_statelessly(models["words"], log_probs, LABELS, 4, **options)[0]
    assert text == "the river zends the"


@pytest.mark.parametrize("fields", [{"partial": True}, {"eos": True}])
def test_character_model_starts_word_after_context_of_stream(models, fields):
    log_probs = make_emissions("boat")
    assert models["characters"].decode_ctc(log_probs, LABELS, context="the", **fields) == (
        models["characters"].decode_ctc(log_probs, LABELS, context="the ", **fields)
    )


def test_partial_request_reads_only_end_of_long_context(models):
    def decode_after(context):
        log_probs = make_emissions("{gb}oat ")
        return models["words"].decode_ctc(log_probs, LABELS, context=context, partial=True)

    [transcript] = decode_after("zqx " + "the river " * 1000 + "the").ranking
    [expected] = decode_after("the river the").ranking
    assert transcript == expected


def test_stream_waits_for_enough_frames_to_find_unlisted_blank(models):
    log_probs = make_emissions("the__ __boat__ __" * 6)[:, ::-1]
    labels = LABELS[:0:-1]  # the blank is the last column
    decoder = ngramd.CtcDecoder(models["words"], labels)
    stream = decoder.create_stream()
    feed_chunks(stream, log_probs, 1)
    assert stream.finish() == decoder.decode(log_probs)
    assert stream_statelessly(models["words"], log_probs, labels, 2)[0] == " ".join(
        ["the boat"] * 6
    )


def test_stream_rejects_labels_in_wrong_order_as_decode_does(models):
    stream = ngramd.CtcDecoder(models["words"], LABELS[::-1]).create_stream()
    with pytest.raises(ngramd.InputError, match="appears to be the blank"):
        feed_chunks(stream, make_emissions("t__h__e__ __b__o__a__t__ __" * 10), 4)


def test_stream_continues_after_invalid_chunk_but_not_after_finish(models):
    decoder = ngramd.CtcDecoder(models["words"], LABELS)
    assert decoder.create_stream().finish() == decoder.decode([])
    log_probs = make_emissions("the {qb}oat")
    stream = decoder.create_stream()
    stream.feed(log_probs[:5])
    for chunk in SILENCE * np.nan, SILENCE.T, np.pad(SILENCE, [(0, 0), (0, 1)]):
        with pytest.raises(ngramd.InputError):
            stream.feed(chunk)
    stream.feed(np.full((4, len(LABELS)), -100))  # padding
    assert stream.feed(log_probs[5:]).text == "the boat"
    assert stream.finish() == stream.finish() == decoder.decode(log_probs)
    with pytest.raises(ngramd.InputError, match="stream is finished"):
        stream.feed(SILENCE)
