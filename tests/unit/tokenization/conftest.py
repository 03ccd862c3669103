import io
import json
import string

import pytest
from sentencepiece import SentencePieceTrainer

import ngramd

LINES = [
    "The boat drifts slowly, and the heron doesn't.",
    "The river bends; the boat drifts on.",
    "A café by the river costs 3.50 a night!",
    "曹操 sees the boat.",
]
BUILT_IN = ["whitespace", "words", "words+punctuation", "characters", "bytes"]
FROM_FILES = ["sentencepiece", "byte-level", "whisper", "word-piece"]


def build_byte_level_settings():
    """Return a tokenizer like GPT-2's: a character per byte, and a space before its word."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [*map(chr, printable), *(chr(256 + i) for i in range(256 - len(printable)))]
    merges = [["h", "e"], ["Ġ", "t"], ["Ġt", "he"], ["Ġ", "b"], ["o", "a"], ["Ġb", "oa"]]
    pieces = alphabet + ["".join(pair) for pair in merges]
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    model = {"type": "BPE", "vocab": {p: i for i, p in enumerate(pieces)}, "merges": merges}
    return {"model": model, "pre_tokenizer": level, "decoder": level}


def build_whisper_settings():
    """Return the byte-level tokenizer, with the token by which Whisper's is recognized."""
    settings = build_byte_level_settings()
    vocabulary = settings["model"]["vocab"]
    vocabulary["<|startoftranscript|>"] = len(vocabulary)
    return settings


def build_word_piece_settings():
    """Return a tokenizer like BERT's: lowercase without accents, and ## inside a word."""
    letters = string.ascii_lowercase + string.digits
    pieces = ["[UNK]", "the", "boat", "drift", *letters, *",.;!'曹操", *("##" + c for c in letters)]
    normalizer = {"clean_text": True, "handle_chinese_chars": True, "lowercase": True}
    return {
        "model": {
            "type": "WordPiece",
            "vocab": {piece: i for i, piece in enumerate(pieces)},
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
        "normalizer": {"type": "BertNormalizer", "strip_accents": None, **normalizer},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
    }


@pytest.fixture(scope="session")
def lines():
    return LINES


@pytest.fixture(scope="session")
def tokenizers(tmp_path_factory):
    """Return the `tokenizer` argument for each tokenizer name."""
    directory, trained = tmp_path_factory.mktemp("tokenizers"), io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(LINES),
        model_writer=trained,
        vocab_size=60,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    (directory / "sentencepiece").write_bytes(trained.getvalue())
    for name, settings in (
        ("byte-level", build_byte_level_settings()),
        ("whisper", build_whisper_settings()),
        ("word-piece", build_word_piece_settings()),
    ):
        (directory / name).write_text(
            json.dumps({"version": "1.0", "added_tokens": [], **settings})
        )
    return {name: name for name in BUILT_IN} | {name: directory / name for name in FROM_FILES}


@pytest.fixture(scope="session")
def get_model(tokenizers, tmp_path_factory):
    """Return a function that returns the cached trigram model of LINES for its options."""
    directory, models = tmp_path_factory.mktemp("units"), {}

    def get_cached_model(tokenizer_name, case="keep", prose=False):
        if (key := (tokenizer_name, case, prose)) not in models:
            options = {"tokenizer": tokenizers[tokenizer_name], "case": case, "prose": prose}
            output = directory / f"{len(models)}.ngram"
            models[key] = ngramd.train(LINES, output, order=3, bits=32, **options)
        return models[key]

    return get_cached_model


@pytest.fixture(params=BUILT_IN + FROM_FILES, scope="session")
def tokenizer_name(request):
    return request.param
