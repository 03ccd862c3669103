"""The label conventions of speech toolkits, decoded with default settings."""

import contextlib
import itertools
import json
import math
import string
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ngramd
from tests.emissions import LABELS, make_emissions

CORPUS = [
    "the miller grinds the wheat",
    "the miller sells the flour",
    "the baker opens the café",
    "the well-known baker buys the flour",
]
TEXT = "the miller sells the flour"
LETTERS = [*string.ascii_lowercase, "'"]
BYTE_LABELS = [f"<0x{byte:02X}>" for byte in range(256)]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("labels")
    return {
        name: ngramd.train(
            CORPUS, directory / f"{name}.ngram", order=3, tokenizer=name, smoothing="witten-bell"
        )
        for name in ("whitespace", "characters", "bytes")
    }


@pytest.fixture
def model(models):
    return models["whitespace"]


def spell_frames(items, columns, blank):
    """Return a frame for each of `items`, a label or a list of them, and a blank after each."""
    frames = [[item] if isinstance(item, str) else item for item in items]
    return make_emissions([row for frame in frames for row in (frame, [blank])], columns)


def spell_text(text, columns, blank, separator):
    return spell_frames([separator if c == " " else c for c in text], columns, blank)


def get_text(model, log_probs, labels, **options):
    return model.decode_ctc(log_probs, labels, **options).ranking[0].text


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("ctc-added-tokens", TEXT),
        ("ctc-byte-fallback", "the baker opens the café"),
        ("ctc-chinese-words", "磨坊 今天 卖 面粉"),
        ("ctc-underscore-blank", "the miller grinds the wheat"),
        ("ctc-underscore-pieces", TEXT),
        ("ctc-word-labels", "the wind turns the sails"),
    ],
)
def test_decode_ctc_reported_case_gives_expected_text(fixtures_directory, train, case, expected):
    directory = fixtures_directory / "reports" / case
    model = train(directory / "corpus.txt", order=3)
    labels = json.loads((directory / "labels.json").read_text())
    [transcript] = model.decode_ctc(np.load(directory / "frames.npy"), labels).ranking
    assert (transcript.text, transcript.oov) == (expected, 0)
    assert [word.text for word in transcript.words] == expected.split()


@pytest.mark.parametrize("separator", ["<SPACE>", "[SPACE]", "<sp>", "<Space>", "▁", "_", "Ġ"])
def test_decode_ctc_recognizes_separator(model, separator):
    labels = ["<blank>", separator, *LETTERS]
    assert get_text(model, spell_text(TEXT, labels, "<blank>", separator), labels) == TEXT


@pytest.mark.parametrize(
    ("columns", "blank"),
    [
        ([" ", *LETTERS, "<eps>"], "<eps>"),
        ([" ", *LETTERS, "-"], "-"),
        ([" ", *LETTERS, "#"], "#"),
        ([" ", *LETTERS, ""], ""),
        (["-", " ", *LETTERS, "[UNK]", "[PAD]"], "[PAD]"),
        (["-", " ", *LETTERS, "_"], "_"),
        (["-", " ", *LETTERS, "*"], "-"),
        (["-", "<pad>", "</s>", "<unk>", " ", *LETTERS], "-"),
        (["<s>", "<pad>", "</s>", "<unk>", " ", *LETTERS], "<s>"),
        (["<unk>", " ", *LETTERS, "_"], "_"),
        (["0", " ", *LETTERS, "-"], "0"),
    ],
)
def test_decode_ctc_detects_blank(model, columns, blank):
    text = "the well-known miller" if "-" in columns and blank != "-" else TEXT
    log_probs = spell_text(text, columns, blank, " ")
    result = model.decode_ctc(log_probs, columns)
    assert (result.greedy, result.ranking[0].text) == (text, text)
    assert model.decode_ctc(log_probs, columns, blank_index=columns.index(blank)) == result


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        ([" ", *LETTERS, "<b>"], [" ", *LETTERS]),  # NeMo, DeepSpeech, wav2letter
        (["<b>", " ", *LETTERS], [" ", *LETTERS]),
        (["<unk>", "<pad>", " ", *LETTERS, "<b>"], ["<unk>", "<pad>", " ", *LETTERS]),
        (["<b>", " ", *LETTERS], ["<blk>", " ", *LETTERS, "#0", "#1"]),  # icefall
        ([" ", *LETTERS, "<b>", "<s>", "</s>"], [" ", *LETTERS, "[PAD]"]),  # Transformers
    ],
)
def test_decode_ctc_matches_toolkit_label_list_to_columns(model, columns, labels):
    log_probs = spell_text(TEXT, columns, "<b>", " ")
    assert get_text(model, log_probs, labels) == TEXT
    assert get_text(model, log_probs, labels, blank_index=columns.index("<b>")) == TEXT
    assert model.tune_ctc([log_probs], [TEXT], labels).errors.before == 0


@pytest.mark.parametrize(
    ("columns", "labels", "options", "message"),
    [
        ([" ", *LETTERS, "<b>"], ["<blank>", " ", *LETTERS], {}, "blank at index 28"),
        (["<b>", " ", *LETTERS], [" ", *LETTERS, "<blank>"], {}, "blank at index 0"),
        ([" ", *LETTERS, "<b>"], [" ", *LETTERS, "0"], {}, "set blank_index=28"),
        ([" ", *LETTERS, "<b>"], [" ", *LETTERS, "_"], {"blank_index": 0}, "Set blank_index=28"),
        ([" ", *LETTERS, "<b>"], [" ", *LETTERS], {"blank_index": 0}, "blank at index 28"),
        (["-", " ", *LETTERS, "<b>"], ["-", " ", *LETTERS, "[PAD]"], {"blank_index": 0}, "=29"),
        (["<b>", " ", *LETTERS], ["<blank>", *LETTERS], {}, "29 columns, but labels has 28"),
        (["<b>", " ", *LETTERS], ["<pad>", *LETTERS], {}, "29 columns, but labels has 28"),
        (["<b>", " ", *LETTERS], ["_", *LETTERS], {}, "29 columns, but labels has 28"),
        (["<b>", *LETTERS, " "], ["<pad>", *LETTERS[:-1]], {}, "uses the last two"),
        (["<b>", " ", *LETTERS], ["<blank>", " ", *LETTERS, "-"], {}, r"shape \(frames, 30\)"),
        (["<b>", " ", *LETTERS], ["<blank>", "/", *LETTERS], {}, "mark no word boundary"),
        (["<b>", " ", *LETTERS], ["<blank>", "|", *LETTERS[:-1], "<1>"], {}, "replabel=0"),
    ],
)
def test_decode_ctc_mismatched_labels_raise_input_error(model, columns, labels, options, message):
    with pytest.raises(ngramd.InputError, match=message):
        model.decode_ctc(spell_text(TEXT, columns, "<b>", " "), labels, **options)


def test_decode_ctc_without_separator_decodes_single_word(model):
    labels = ["<blank>", *LETTERS]
    assert get_text(model, spell_frames(["m", ["e", "i"], *"ller"], labels, "<blank>"), labels) == (
        "miller"
    )


def test_decode_ctc_outputs_underscore_of_full_character_set(model):
    labels = ["<blank>", *string.ascii_lowercase, *string.punctuation.replace("|", "")]
    assert model.decode_ctc(spell_frames("a_b", labels, "<blank>"), labels).greedy == "a_b"


def test_decode_ctc_accepts_long_and_empty_pieces_of_byte_level_vocabulary(model):
    labels = ["Ġthe", "ÃÂ" * 64, "", "Ġflour"]  # as those of GPT-2 and Whisper
    log_probs = spell_frames(["Ġthe", "Ġflour"], [*labels, "<b>"], "<b>")
    assert get_text(model, log_probs, labels) == "the flour"


def test_decode_ctc_adds_no_spaces_where_tokenizer_splits_ideographs(train):
    model = train(["これはテストです"], order=2, tokenizer="words", smoothing="witten-bell")
    labels = ["<blank>", *"これはテストです"]
    assert (
        get_text(model, spell_frames(labels[1:], labels, "<blank>"), labels) == "これはテストです"
    )


def test_decode_ctc_on_recorded_frames_rejects_blank_at_wrong_end(data, arpa_model):
    labels = json.loads((data / "ctc/labels.json").read_text())
    for path in sorted((data / "ctc").glob("*.npy"))[:40]:
        log_probs = np.load(path)
        moved = np.roll(log_probs, -1, axis=1)
        expected = arpa_model.decode_ctc(log_probs, labels, beam=1).greedy
        assert arpa_model.decode_ctc(moved, labels[1:], beam=1).greedy == expected
        with pytest.raises(ngramd.InputError, match=r"Column 31 .* appears to be the blank"):
            arpa_model.decode_ctc(moved, labels, beam=1)


@pytest.mark.parametrize("name", ["whitespace", "characters", "bytes"])
@pytest.mark.parametrize(
    "pieces",
    [
        "▁the ▁mell ▁mill er ▁sell s",
        "Ġthe Ġmell Ġmill er Ġsell s",
        "_the _mell _mill er _sell s",
        "the mell mill ##er sell ##s",
        "the</w> mell mill er</w> sell s</w>",
        "the_EOW mell mill er_EOW sell s_EOW",
        "the| mell mill er| sell s|",
        "the▁ mell mill er▁ sell s▁",
        "the mell@@ mill@@ er sell@@ s",
    ],
)
def test_decode_ctc_joins_marked_pieces(models, name, pieces):
    the, wrong, right, *others = pieces.split()
    labels = ["<blank>", *pieces.split()]
    log_probs = spell_frames([the, [wrong, right], *others], labels, "<blank>")
    result = models[name].decode_ctc(log_probs, labels, beam=2, eos=False)
    assert (result.greedy, result.ranking[0].text) == ("the meller sells", "the miller sells")
    assert [(word.start, word.end) for word in result.ranking[0].words] == [(0, 1), (2, 5), (6, 9)]


@pytest.mark.parametrize("name", ["whitespace", "characters", "bytes"])
@pytest.mark.parametrize(
    ("frames", "other_labels"),
    [
        (["▁the", "▁caf", "<0xC3>", "<0xA9>"], BYTE_LABELS),
        (["Ġthe", "Ġcaf", "Ã©"], ["|", "Ċ", "Ā", "##"]),
        (["Ġthe", "Ġcaf", "Ã", "©"], []),
        (["Ġthe", "Ġcaf", "é"], []),
        (["▁the", "▁caf", "ũ", "ŏ"], ["Ǝ"]),  # icefall's byte-level BPE
        ([BYTE_LABELS[byte] for byte in "the café".encode()], BYTE_LABELS[1:]),  # DeepSpeech
    ],
)
def test_decode_ctc_joins_bytes_into_characters(models, name, frames, other_labels):
    labels = list(dict.fromkeys(["<blank>", *frames, *other_labels]))
    result = models[name].decode_ctc(spell_frames(frames, labels, "<blank>"), labels)
    assert (result.greedy, result.ranking[0].text) == ("the café", "the café")
    assert result.ranking[0].words[1].end == 2 * len(frames) - 1


@pytest.mark.parametrize("corpus_case", [str.lower, str.upper])
def test_decode_ctc_scores_byte_labels_inside_search(train, corpus_case):
    model = train(list(map(corpus_case, CORPUS)), order=2, smoothing="witten-bell")
    labels = ["<blank>", "▁caf", "▁the", *BYTE_LABELS]
    frames = ["▁caf", "<0xC3>", ["<0xA8>", "<0xA9>"], "▁the"]  # è, then é
    result = model.decode_ctc(spell_frames(frames, labels, "<blank>"), labels, beam=2)
    assert result.ranking[0].text == corpus_case("café the")


def test_decode_ctc_outputs_incomplete_character_as_replacement_character(model):
    labels = ["<blank>", "▁caf", *BYTE_LABELS]
    log_probs = spell_frames(["▁caf", "<0xC3>", "<0x00>"], labels, "<blank>")
    assert model.decode_ctc(log_probs, labels).greedy == "caf\ufffd"


@pytest.mark.parametrize("labels", [["|", "Ġ", "ħ", "a"], ["▁", "▁ļ", "ā", "ž", "a"]])
def test_decode_ctc_does_not_take_maltese_or_latvian_letters_for_bytes(train, labels):
    word = "".join(labels[1:]).strip("▁")
    model, labels = train([word], order=1, smoothing="witten-bell"), ["<blank>", *labels]
    assert get_text(model, spell_frames(labels[2:], labels, "<blank>"), labels) == word


@pytest.mark.parametrize("other_labels", [[], ["|", "▁OK"]])
@pytest.mark.parametrize("text", ["磨坊 卖 面粉", "แมว กิน ปลา"])
def test_decode_ctc_segments_script_without_spaces(train, text, other_labels):
    model = train([text] * 2, order=2, smoothing="witten-bell")
    characters = text.replace(" ", "")
    labels = ["<blank>", *other_labels, *sorted(set(characters))]
    log_probs = make_emissions([[c] for c in characters for _ in range(2)], labels)
    assert get_text(model, log_probs, labels, word_bonus=2) == text


def test_decode_ctc_gives_each_segmentation_the_score_of_its_characters(train):
    model = train(["面粉 面 粉面"], order=2, smoothing="witten-bell")
    labels, rows = ["", "面", "粉"], np.random.default_rng(0).dirichlet([1] * 3, 4)
    probabilities = defaultdict(float)
    for path in itertools.product(range(3), repeat=len(rows)):
        text = "".join(labels[label] for label, _ in itertools.groupby(path))
        probabilities[text] += math.prod(row[label] for row, label in zip(rows, path, strict=True))
    ranking = model.decode_ctc(np.log(rows), labels, beam=2000, top_k=2000).ranking
    assert len(ranking) == sum(2 ** max(len(text) - 1, 0) for text in probabilities)
    for item in ranking:
        assert math.exp(item.score) == pytest.approx(probabilities[item.text.replace(" ", "")])


def test_decode_ctc_with_phoneme_model_outputs_each_label_as_token(train):
    model = train(["DH AH M IH L ER", "K AE T"], order=2, smoothing="witten-bell")
    labels = ["<blk>", "AE", "AH", "DH", "ER", "IH", "K", "L", "M", "T"]
    assert get_text(model, spell_frames(["K", "AE", "T"], labels, "<blk>"), labels) == "K AE T"


PHONEMES = "AA AE AH AO AW AY B CH D DH EH ER EY F G HH IH IY JH K L M N NG OW OY P R S SH T TH"


@pytest.mark.parametrize(
    ("name", "letters"),
    [
        ("whitespace", "абвгдежзийклмнопрстуфхцчшщ"),
        ("whitespace", "да"),
        ("whitespace", PHONEMES.split()),
        ("characters", "абвгдежзийклмнопрстуфхцчшщ"),
        ("bytes", "абвгдежзийклмнопрстуфхцчшщ"),
    ],
)
def test_decode_ctc_with_labels_of_other_alphabet_raises_input_error(models, name, letters):
    labels = ["<blank>", "|", *letters]
    with pytest.raises(ngramd.InputError, match="cannot spell the model's"):
        models[name].decode_ctc(spell_frames(letters[:2], labels, "<blank>"), labels)


@pytest.mark.parametrize("name", ["whitespace", "characters"])
def test_decode_ctc_with_phonetic_labels_raises_input_error(models, name):
    labels = ["<blank>", "|", *LETTERS, "ð", "ə", "\u026a", "ɚ"]
    with pytest.raises(ngramd.InputError, match="trained on phonemes"):
        models[name].decode_ctc(spell_text("ðə m\u026alɚ", labels, "<blank>", "|"), labels)
    assert get_text(models[name], spell_text(TEXT, labels, "<blank>", "|"), labels) == TEXT


def test_decode_ctc_separates_words_at_the_open_box(model):
    labels = ["<blank>", "␣", *LETTERS]
    assert get_text(model, spell_text("the baker", labels, "<blank>", "␣"), labels) == "the baker"


def test_decode_ctc_with_letters_stored_as_words_error_names_tokenizer(train):
    model = train([" ".join(line.replace(" ", "|")) for line in CORPUS], smoothing="witten-bell")
    with pytest.raises(ngramd.InputError, match="--tokenizer characters"):
        model.decode_ctc(make_emissions("miler"), LABELS)
    assert get_text(model, make_emissions("m i l"), LABELS) == "m i l"


def test_decode_ctc_with_wordpiece_model_distinguishes_continuation_from_word(train, tmp_path):
    pieces = ["[UNK]", "bo", "at", "it", "##at", "##it"]
    vocabulary = {piece: i for i, piece in enumerate(pieces)}
    model_settings = {"type": "WordPiece", "vocab": vocabulary, "unk_token": "[UNK]"}
    model_settings |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    settings = {"version": "1.0", "added_tokens": [], "model": model_settings}
    (path := tmp_path / "tokenizer.json").write_text(
        json.dumps(settings | {"pre_tokenizer": {"type": "Whitespace"}})
    )
    corpus = ["boat bo", "boat bo", "bo it bo", "bo it bo", "at boit"]
    model = train(corpus * 3, order=3, tokenizer=path, smoothing="witten-bell")
    labels = ["[PAD]", *pieces]
    log_probs = spell_frames(["bo", ["##it", "##at"], "bo", "bo"], labels, "[PAD]")
    assert get_text(model, log_probs, labels, beam=1, lm_weight=1).startswith("boat ")


@given(st.data())
def test_decode_ctc_with_any_labels_returns_result_or_raises_input_error(models, data):
    fragments = [
        *"▁Ġ_|-# aAé©Ã面ũƎ\xa0\0",
        "##",
        "@@",
        "</w>",
        "<pad>",
        "<blank>",
        "<0xC3>",
        "<0x85>",
    ]
    names = st.lists(st.sampled_from(fragments), max_size=2).map("".join)
    labels = data.draw(st.lists(names, min_size=1, max_size=6))
    shape = data.draw(st.integers(0, 6)), max(len(labels) + data.draw(st.integers(-1, 2)), 1)
    logits = 4 * np.random.default_rng(data.draw(st.integers(0, 99))).normal(size=shape)
    options = {"blank_index": data.draw(st.sampled_from([None, 0, -1])), "top_k": 3}
    model = models[data.draw(st.sampled_from(sorted(models)))]
    with contextlib.suppress(ngramd.InputError):
        for item in model.decode_ctc(logits, labels, boosts={"a": 1}, **options).ranking:
            assert " ".join(word.text for word in item.words) == item.text


def test_decode_ctc_selects_vocabulary_of_language(model):
    vocabulary = {label: column for column, label in enumerate(LABELS)}
    nested, log_probs = {"fra": {"<pad>": 0}, "eng": vocabulary}, make_emissions("the flour")
    assert get_text(model, log_probs, {"eng": vocabulary}) == "the flour"
    assert get_text(model, log_probs, nested, language="eng") == "the flour"
    for language in (None, "deu"):
        with pytest.raises(ngramd.InputError, match=r"Set language to .* 'fra', 'eng'"):
            model.decode_ctc(log_probs, nested, language=language)
    with pytest.raises(ngramd.InputError, match="each language to such a mapping"):
        model.decode_ctc(log_probs, nested | {"a": 1})


@pytest.mark.parametrize("dtype_name", ["bfloat16", "float16", "float32"])
def test_decode_ctc_accepts_tensor_that_requires_gradients(model, dtype_name):
    torch = pytest.importorskip("torch")
    logits = torch.tensor(make_emissions("the {gf}lour"), dtype=getattr(torch, dtype_name))
    batch = logits.requires_grad_().log_softmax(-1)[None]
    assert get_text(model, batch, LABELS) == "the flour"
    assert get_text(model, batch.transpose(0, 1), LABELS) == "the flour"
    assert model.tune_ctc(batch, ["the flour"], LABELS).errors.after == 0


@pytest.mark.parametrize(
    ("phrase", "frames", "expected"),
    [
        ("o’neil", ["o", "'", ["m", "n"], *"eil"], "o'neil"),
        ("Coca-Cola", [*"coca-", ["k", "c"], *"ola"], "coca-cola"),
        ("面粉", ["面", ["分", "粉"]], "面 粉"),
    ],
)
def test_decode_ctc_boost_matches_normalized_phrase(arpa_model, phrase, frames, expected):
    labels = ["<blank>", "|", "-", *LETTERS, *"面分粉"]
    log_probs = spell_frames([*frames, "|", *"boat"], labels, "<blank>")
    boosts = {phrase: 30, expected: 30} if phrase == "面粉" else {phrase: 30}
    assert get_text(arpa_model, log_probs, labels, beam=2, boosts=boosts) == f"{expected} boat"


def test_decode_ctc_keeps_number_on_model_without_digits(arpa_model):
    labels = ["<blank>", "|", *LETTERS, *string.digits]
    frames = [*"the|", ["1", "l"], ["0", "o"], ["5", "s"], ["7", "t"], *"|boat"]
    log_probs = spell_frames(frames, labels, "<blank>")
    assert get_text(arpa_model, log_probs, labels, beam=2) == "the 1057 boat"


def test_decode_ctc_cache_of_label_sets_is_bounded_by_bytes(train, monkeypatch):
    from ngramd.decoding.ctc import lexicon_cache

    monkeypatch.setattr(lexicon_cache, "MAX_CACHE_BYTES", 1 << 20)
    model = train(CORPUS, order=2, smoothing="witten-bell")
    model.decode_ctc([], LABELS)
    tracemalloc.start()
    try:
        for number in range(6):  # each takes about 0.6 MB
            model.decode_ctc([], [*LABELS, *(f"{number}{i:060}" for i in range(500))])
        assert tracemalloc.get_traced_memory()[0] < 1.5e6
    finally:
        tracemalloc.stop()


def test_read_ctc_labels_finds_the_list_under_the_model_key_of_nemo(tmp_path):
    path = tmp_path / "quartznet.yaml"
    path.write_text('name: q\nmodel:\n  labels: &l [" ", a]\n  decoder:\n    vocabulary: *l\n')
    assert ngramd.read_ctc_labels(path) == [" ", "a"]
