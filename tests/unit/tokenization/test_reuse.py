import random

import numpy as np
import pytest

from ngramd.tokenization.boundaries import OOV
from ngramd.tokenization.encoder import Encoder, TextRole, build_uniform_edges, run_encoder
from ngramd.tokenization.factory import create_tokenizer
from ngramd.tokenization.reuse import MAX_CHECKPOINTS
from ngramd.vocabulary.vocabulary import Vocabulary

KNOWN_WORDS = ["the", "boat", "drifts", "river", "heron", "by", "a", "café", "night", "曹操"]
# Each changes the encoder's state for the following words, or depends on it.
OTHER_WORDS = [
    *["The", "zebra", "CAFÉ", "boat.", "boat,", "Mr.", "J.", "(the)", "forget-me-not", "x" * 70],
    *["1,000", "7,", "22", "$5", ".", ",", "--", "...", "!!!!", "😀", "▁", "\ufeff"],
    *["<s>", "</s>", "<unk>", "\n", "\r\n", "\t", "\xa0", " ", ""],
]


def draw_hypotheses(rng):
    """Return texts that differ from a common one by a few words or characters."""

    def draw_words(count, other_share):
        return [
            rng.choice(OTHER_WORDS if rng.random() < other_share else KNOWN_WORDS)
            for _ in range(count)
        ]

    common_words = draw_words(rng.choice([4, 10, 25, 150]), rng.choice([0, 0.1, 0.4]))
    texts = []
    for _ in range(6):
        words = common_words.copy()
        for _ in range(rng.randrange(3)):
            index = rng.randrange(len(words) + 1)
            words[index : index + rng.randrange(3)] = draw_words(rng.randrange(3), 0.5)
        text = " ".join(words)
        if rng.random() < 0.2:
            index = rng.randrange(len(text) + 1)
            text = text[:index] + rng.choice(["", "x", " ", "."]) + text[index + 1 :]
        texts.append(text)
    return texts


def list_rows(encoded):
    ids = np.split(encoded.ids, encoded.offsets[1:-1])
    return list(zip(map(list, ids), encoded.text_counts.tolist(), strict=True))


@pytest.mark.parametrize(("case", "prose"), [("keep", False), ("lower", True)])
def test_hypotheses_encode_as_they_do_alone(get_model, tokenizer_name, case, prose):
    stored, rng = get_model(tokenizer_name, case, prose).stored, random.Random(0)
    encoder = Encoder(stored.language_model.vocabulary, stored.tokenizer, 30, lambda: 7.0)
    for _ in range(100):
        texts = draw_hypotheses(rng)
        role, verbatim = rng.choice([*TextRole][:-1]), rng.random() < 0.2
        junctions = np.array([rng.random() < 0.2 for _ in texts]) ^ (rng.random() < 0.5)
        has_eos = np.array([rng.random() < 0.5 for _ in texts])

        together = encoder.encode_texts(texts, has_eos, role, None, junctions, verbatim)

        alone = [
            encoder.encode_texts([text], bool(eos), role, None, bool(junction), verbatim)
            for text, eos, junction in zip(texts, has_eos, junctions, strict=True)
        ]
        assert list_rows(together) == [list_rows(encoded)[0] for encoded in alone], texts


def test_shared_words_are_copied_and_not_looked_up():
    # Each lookup of "ÉÉ" is reported as unresolved, so the reports count the lookups.
    encoder = Encoder(Vocabulary.from_text(b"the boat drifts")[0], create_tokenizer())
    tables, edges = encoder.get_tables(TextRole.TEXT, False), build_uniform_edges(0, True)
    texts = [f"the ÉÉ boat {word} drifts the ÉÉ boat" for word in ("the", "boat", "x")]

    output = run_encoder(tables, "\0".join(texts).encode(), len(texts), edges)[1]

    assert output.text_counts[:, OOV].tolist() == [2, 2, 3]
    assert len(output.unresolved_spans) == 2


def test_hypotheses_with_more_words_than_checkpoints_score_as_they_do_alone(arpa_model):
    half = "the boat " * MAX_CHECKPOINTS
    texts = [f"{start} {half}{word} {half}" for start in ("a", "the") for word in ("x", "drifts")]
    expected = list(map(arpa_model.log_probability, texts))
    assert arpa_model.log_probabilities(texts).tolist() == expected
