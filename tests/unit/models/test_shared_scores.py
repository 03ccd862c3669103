import random

import numpy as np
import pytest

from ngramd.vocabulary.vocabulary import BOS, EOS, FIRST_WORD, UNK

TOKENS = [*range(FIRST_WORD, FIRST_WORD + 4)] * 5 + [UNK, BOS, EOS]


def draw_hypotheses(rng):
    """Return several lists of id sequences, each of which differs little from the list's first."""
    sequences = []
    for _ in range(3):
        first = rng.choices(TOKENS, k=rng.choice([0, 3, 12, 30, 600]))
        sequences.append(first)
        for _ in range(rng.randrange(12)):
            sequence, index = first.copy(), rng.randrange(len(first) + 1)
            removed_count = rng.choice([0, 1, 2, len(first)])
            sequence[index : index + removed_count] = rng.choices(TOKENS, k=rng.randrange(3))
            sequences.append(sequence)
    return sequences


def score_sequences(model, states, sequences):
    ids = np.array([token for sequence in sequences for token in sequence], np.int32)
    return model.score_sequences(states, ids, np.cumsum([0, *map(len, sequences)]))


@pytest.mark.parametrize(
    ("order", "smoothing"),
    [(1, "witten-bell"), (2, "mle"), (3, "stupid-backoff"), (5, "witten-bell")],
)
def test_hypotheses_score_as_they_do_alone(train, order, smoothing):
    rng = random.Random(0)
    corpus = [" ".join(rng.choices("abcd", k=12)) for _ in range(60)]
    model = train(corpus, order=order, smoothing=smoothing).language_model
    start_states = np.array([model.get_start_state(bos) for bos in (False, True)])
    for attempt in range(60):
        sequences = draw_hypotheses(rng)
        rows = [int(attempt % 2 or rng.random() < 0.8) for _ in sequences]
        states = start_states[rows[:1] if attempt % 2 else rows]

        together = score_sequences(model, states, sequences)

        alone = [
            score_sequences(model, start_states[[row]], [sequence])
            for row, sequence in zip(rows, sequences, strict=True)
        ]
        for actual, expected in zip(together, zip(*alone, strict=True), strict=True):
            np.testing.assert_array_equal(actual, np.concatenate(expected))
