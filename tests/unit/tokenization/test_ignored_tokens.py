import pytest

import ngramd

FILLERS = ["[NOISE]", "uh"]


@pytest.mark.parametrize("prose", [False, True])
def test_ignored_tokens_do_not_change_scores_or_offsets(get_model, tokenizer_name, prose):
    model, text = get_model(tokenizer_name, prose=prose), "[NOISE] The uh boat [noise] drifts Uh"

    result, expected = model.explain(text, ignore_tokens=FILLERS), model.explain("The boat drifts")

    assert (result.log_probability, result.skipped) == (expected.log_probability, 4)
    assert model.log_probability(text, ignore_tokens=FILLERS) == expected.log_probability
    covered = "".join(text[token.start : token.end] for token in result.per_token)
    assert covered.replace(" ", "") == "Theboatdrifts"


def test_rank_and_decode_skip_ignored_tokens_and_keep_them_in_text(arpa_model):
    options = {"word_bonus": 1.0, "boosts": {"boat drifts": 2.0}}
    [expected] = arpa_model.rank(["boat drifts"], context="the", following="", **options).ranking
    options |= {"context": "the uh", "following": "[NOISE]", "ignore_tokens": FILLERS}

    [candidate] = arpa_model.rank(["boat [NOISE] drifts"], **options).ranking
    [path] = arpa_model.decode([["uh"], ["boat drifts"], ["[NOISE]"]], **options).ranking

    assert (candidate.text, candidate.total) == ("boat [NOISE] drifts", expected.total)
    assert (path.text, path.total) == ("uh boat drifts [NOISE]", pytest.approx(expected.total))


def test_next_skips_ignored_tokens_of_context(arpa_model):
    assert arpa_model.next("the [NOISE]", ignore_tokens=FILLERS).next == arpa_model.next("the").next


def test_ignored_token_does_not_match_part_of_a_word(arpa_model):
    result = arpa_model.explain("uhm huh uh's", ignore_tokens=FILLERS)
    assert (result.oov, result.skipped) == (3, 0)
    assert arpa_model.explain("UH", ignore_tokens=FILLERS, verbatim=True).oov == 1


@pytest.mark.parametrize("tokens", ["uh", [""], ["a b"], [1], ["a"] * 101, ["a\0"]])
def test_invalid_ignore_tokens_raises_input_error(arpa_model, tokens):
    with pytest.raises(ngramd.InputError, match="ignore_tokens"):
        arpa_model.log_probability("the", ignore_tokens=tokens)
