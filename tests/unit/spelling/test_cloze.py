import numpy as np
import pytest

from ngramd.schema.spelling import CorrectRequest
from ngramd.spelling.cloze import load_cloze_model
from ngramd.spelling.corrector import Corrector
from ngramd.spelling.dictionary_selection import load_english_dictionary
from ngramd.spelling.features import FEATURES
from ngramd.spelling.perceptron import compute_outputs


@pytest.mark.parametrize(
    ("text", "left_tokens", "right_tokens"),
    [
        ("Its late, he said.", "<boundary> <boundary> <boundary>", "late <mask> <mask>"),
        ('He saw "its well-known end".', "saw he <boundary>", "well known end"),
        ("We paid $20 for its zorbing.", "for <number> paid", "-ng <boundary> <boundary>"),
        ("a line\nand its", "and <mask> <mask>", "<mask> <mask> <mask>"),
        ("Zorba's dog recieved its foo_bar", "received dog <possessive>", "<other> <mask> <mask>"),
    ],
)
def test_association_is_that_of_the_context_tokens(model, text, left_tokens, right_tokens):
    token_ids, embeddings, perceptron = load_cloze_model()
    context = embeddings[[token_ids[x] for x in f"{left_tokens} {right_tokens}".split()]]
    (output,) = compute_outputs(perceptron, context.reshape(1, -1))
    corrector = Corrector(model._scorer, CorrectRequest(text=""), None, load_english_dictionary())

    ((_, choices),) = corrector.list_choices(text)

    texts = [choices.text.readings.get_text(x) for x in choices.rows["reading"]]
    features = choices.features.view(FEATURES)[texts.index("it's"), 0]
    expected = embeddings[[token_ids["its"], token_ids["it's"]]] @ output
    actual = features["typed_cloze_association"], features["cloze_association"]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("I think its a great idea.", "I think it's a great idea."),
        ("She is taller then me.", "She is taller than me."),
        ("Let me know if your going to be late.", "Let me know if you're going to be late."),
        ("They sold there car last week.", "They sold their car last week."),
        ("I come form Spain.", "I come from Spain."),
    ],
)
def test_model_that_lacks_a_phrase_corrects_its_grammar(model, typed, expected):
    assert model.correct(typed).text == expected
    assert model.correct(expected).corrections == []
