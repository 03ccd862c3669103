import itertools
import math
import re
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ngramd
from ngramd.schema.limits import Limits
from tests.emissions import LABELS, make_emissions

CORPUS = ["a ab b", "ab ba a", "b a ab", "ba ba", "a a b ab"]
weights = st.fixed_dictionaries(
    {
        "lm_weight": st.sampled_from([0.0, 0.5, 2.0]),
        "word_bonus": st.sampled_from([-1.0, 1.5]),
        "oov_penalty": st.sampled_from([0.0, -3.0]),
    },
    optional={"context": st.just("ab"), "boosts": st.just({"bb": 2.0, "a b": 1.0})},
)


@pytest.fixture(scope="module")
def models(tmp_path_factory, load_model):
    def train_model(name, **options):
        return ngramd.train(CORPUS, tmp_path_factory.mktemp("ctc") / f"{name}.ngram", **options)

    words = train_model("words", order=3, smoothing="witten-bell")
    return {
        "words": words,
        "characters": train_model("characters", tokenizer="characters", smoothing="witten-bell"),
        "suffix-array": train_model("suffix-array", kind="suffix-array"),
        "mixture": ngramd.mix([words, load_model("ngram-8-bit")]),
    }


def make_random_emissions(seed, frame_count, label_count, concentration=0.5):
    rng = np.random.default_rng(seed)
    return np.log(rng.dirichlet([concentration] * label_count, frame_count))


def sum_alignments(log_probs, labels):
    """Return the log probability of each text, summed over every alignment."""
    pieces = [re.sub(r"<\w*>", "", re.sub(r"[|▁]|</w>", " ", label)) for label in labels]
    probabilities = defaultdict(float)
    for alignment in itertools.product(range(len(labels)), repeat=len(log_probs)):
        text = "".join(pieces[label] for label, _ in itertools.groupby(alignment))
        log_prob = sum(row[label] for row, label in zip(log_probs, alignment, strict=True))
        probabilities[" ".join(text.lower().split())] += math.exp(log_prob)
    return {text: math.log(probability) for text, probability in probabilities.items()}


def get_text(model, log_probs, labels=LABELS, **options):
    return model.decode_ctc(log_probs, labels, **options).ranking[0].text


@pytest.mark.parametrize("name", ["words", "characters", "suffix-array", "mixture"])
@settings(max_examples=15)
@given(
    st.sampled_from(
        [
            ["<pad>", "|", "A", "B", "<unk>"],
            ["<blk>", "▁a", "b", "▁ab", "▁"],
            ["<blk>", "a</w>", "a", "b", "ab</w>"],
        ]
    ),
    st.integers(0, 1000),
    st.integers(0, 5),
    weights,
)
def test_decode_ctc_without_pruning_equals_exhaustive_search(
    models, name, labels, seed, frame_count, options
):
    log_probs = make_random_emissions(seed, frame_count, len(labels))
    scores = sum_alignments(log_probs.tolist(), labels)
    candidates = [{"text": text, "score": score} for text, score in scores.items()]
    expected = models[name].rank(candidates, **options).ranking
    result = models[name].decode_ctc(log_probs, labels, beam=2000, top_k=2000, **options)

    assert (result.exact, result.beam) == (True, None)
    assert {item.text: item.score for item in result.ranking} == pytest.approx(scores)
    assert [item.total for item in result.ranking] == pytest.approx([c.total for c in expected])
    [best] = models[name].decode_ctc(log_probs, labels, beam=2000, **options).ranking
    assert (best.total, best.posterior) == pytest.approx((expected[0].total, expected[0].posterior))


@pytest.mark.parametrize("name", ["words", "characters", "suffix-array", "mixture"])
@pytest.mark.parametrize("boosts", [None, {"bb": 4.0, "a b": 2.0}])
def test_decode_ctc_with_pruning_finds_best_text_of_exact_search(models, name, boosts):
    labels, options = ["<pad>", "|", "a", "b"], {"lm_weight": 1.0, "boosts": boosts}
    for seed in range(10):
        log_probs = make_random_emissions(seed, 9, len(labels))
        exact = models[name].decode_ctc(log_probs, labels, beam=20_000, **options)
        pruned = models[name].decode_ctc(log_probs, labels, **options)
        assert (exact.exact, pruned.exact, pruned.beam) == (True, False, 100)
        assert pruned.ranking[0].text == exact.ranking[0].text


def test_decode_ctc_corrects_greedy_text_and_reports_word_frames(arpa_model):
    result = arpa_model.decode_ctc(make_emissions("__tthe_ _{gb}oa_tt_ _"), LABELS, top_k=2)
    assert [result.greedy, *(item.text for item in result.ranking)] == [
        "the goat",
        "the boat",
        "the goat",
    ]
    words = [(word.text, word.start, word.end) for word in result.ranking[0].words]
    assert words == [("the", 2, 6), ("boat", 9, 15)]


def test_decode_ctc_confidence_is_lower_of_acoustic_estimate_and_posterior(arpa_model):
    best, second = arpa_model.decode_ctc(make_emissions("the {gb}oat"), LABELS, top_k=2).ranking
    # "b" has the probability 0.375, so the odds of an error are 0.4 * (-ln 0.375) ** 0.65 = 0.395.
    assert [word.confidence for word in best.words] == pytest.approx([1, 1 / 1.395], abs=2e-3)
    assert [word.confidence for word in second.words] == pytest.approx(
        [1, second.posterior], abs=2e-3
    )
    assert second.posterior < 0.01


def test_decode_ctc_keeps_clearly_spoken_unknown_word(arpa_model):
    [transcript] = arpa_model.decode_ctc(make_emissions("the zo_op's"), LABELS).ranking
    assert (transcript.text, transcript.oov) == ("the zoop's", 1)


def test_decode_ctc_boost_keeps_unknown_word_in_narrow_beam(arpa_model):
    log_probs = make_emissions("the {bq}{oz}{ax}{tk} drifts")
    assert get_text(arpa_model, log_probs, beam=2) == "the boat drifts"
    for boosts in {"Qzxk": 25}, {"qzxk drifts": 50}:
        assert get_text(arpa_model, log_probs, beam=2, boosts=boosts) == "the qzxk drifts"


def test_decode_ctc_conditions_on_context(train):
    model = train(["x cat", "y bat"] * 3, order=2, smoothing="witten-bell")
    log_probs = make_emissions("{cb}at")
    texts = [get_text(model, log_probs, context=context, beam=2) for context in "xy"]
    assert texts == ["cat", "bat"]


@pytest.mark.parametrize("corpus_case", [str.lower, str.upper, str.title])
@pytest.mark.parametrize("label_case", [str.lower, str.upper])
def test_decode_ctc_with_labels_in_any_case_outputs_model_case(train, corpus_case, label_case):
    model = train([corpus_case("the boat drifts")] * 3, order=2, smoothing="witten-bell")
    labels, log_probs = list(map(label_case, LABELS)), make_emissions("the {gb}oat")
    [transcript] = model.decode_ctc(log_probs, labels, beam=3).ranking
    assert (transcript.text, transcript.oov) == (corpus_case("the boat"), 0)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([["▁the"], ["▁go", "▁bo"], ["at"]], "the boat"),
        ([["the"], ["go", "bo"], ["##at"]], "the boat"),
        ([["t"], ["he"], [" "], ["[UNK]"], ["go", "bo"], ["at"]], "the boat"),
        ([["▁The"], ["▁go", "▁bo"], ["at"], ["."]], "The boat."),
    ],
)
def test_decode_ctc_joins_subword_labels(arpa_model, frames, expected):
    labels = ["<blank>", *itertools.chain.from_iterable(frames)]
    assert get_text(arpa_model, make_emissions(frames, labels), labels, beam=2) == expected


@pytest.mark.parametrize(
    ("tokenizer", "expected"), [("characters", "三国志"), ("whitespace", "三 国 志")]
)
def test_decode_ctc_scores_each_ideograph_as_token(train, tokenizer, expected):
    model = train([expected, "山"] * 3, order=2, tokenizer=tokenizer, smoothing="witten-bell")
    labels = ["<blank>", *"三山国志"]
    log_probs = make_emissions([["山", "三"], ["国"], ["志"]], labels)
    assert get_text(model, log_probs, labels, beam=2, lm_weight=1) == expected


def test_decode_ctc_with_subword_model_requires_its_pieces(load_model):
    model = load_model("sentencepiece")
    pieces = [token.token for token in model.explain("the ferry leaves").per_token[:-1]]
    labels = ["<blank>", *list(model.vocabulary())[3:]]
    frames = [frame for piece in pieces for frame in ([piece], ["<blank>"])]
    frames[0] = [next(label for label in labels[::-1] if label not in pieces), pieces[0]]
    result = model.decode_ctc(make_emissions(frames, labels), labels, beam=4, lm_weight=1)
    assert result.ranking[0].text == "the ferry leaves" != result.greedy
    with pytest.raises(ngramd.InputError, match="pieces of its tokenizer"):
        model.decode_ctc(make_emissions("the"), LABELS)


@pytest.mark.parametrize("name", ["mle", "stupid-backoff", "neural", "bytes", "prose"])
def test_decode_ctc_with_other_kinds_prefers_known_word(load_model, name):
    log_probs = make_emissions("the {qf}er_ry")
    assert get_text(load_model(name), log_probs, beam=4, eos=False).lower() == "the ferry"


@pytest.mark.parametrize(
    "convert",
    [
        lambda log_probs: log_probs + np.arange(len(log_probs))[:, None] * 100,  # logits
        np.exp,
        lambda log_probs: log_probs[None],
        lambda log_probs: np.pad(log_probs, [(0, 20), (0, 0)], constant_values=-100),
        lambda log_probs: np.pad(np.exp(log_probs), [(0, 20), (0, 0)]),
        lambda log_probs: np.asfortranarray(log_probs, ">f4"),
        np.ndarray.tolist,
    ],
)
def test_decode_ctc_equivalent_matrix_gives_equal_result(arpa_model, convert):
    log_probs = make_emissions("the {gb}oat")
    [expected] = arpa_model.decode_ctc(log_probs, LABELS).ranking
    [transcript] = arpa_model.decode_ctc(convert(log_probs), LABELS).ranking
    assert (transcript.words, transcript.total) == (expected.words, pytest.approx(expected.total))


def test_decode_ctc_accepts_vocab_mapping_and_blank_in_last_column(arpa_model):
    log_probs, labels = make_emissions("the {gb}o_at")[:, ::-1], LABELS[::-1]
    mapping = {label: labels.index(label) for label in LABELS}
    assert get_text(arpa_model, log_probs, mapping, blank_index=-1) == "the boat"


def replace_frame(value):
    log_probs = make_emissions("the")
    log_probs[1] = value
    return log_probs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log_probs": replace_frame(np.nan)}, "NaN in frame 1"),
        ({"log_probs": replace_frame(np.inf)}, "inf in frame 1"),
        ({"log_probs": replace_frame(-np.inf)}, "only -inf in frame 1"),
        ({"log_probs": make_emissions("the").T}, r"\(frames, 30\), got \(30, 3\). Transpose"),
        ({"log_probs": np.zeros((2, 3, 30))}, "one utterance at a time"),
        ({"log_probs": make_emissions("t")[0]}, "For a single frame"),
        ({"log_probs": replace_frame([0, *[-50] * 28, np.nan])}, "NaN in frame 1"),
        ({"log_probs": np.zeros((3, 31))}, "lacks the blank"),
        ({"log_probs": [[0.0], [0.0, 0.0]]}, "array of numbers"),
        ({"log_probs": "emissions.npy"}, "array of numbers, got str"),
        ({"log_probs": make_emissions("the {gb}oat {ab}") / math.log(10)}, "base-10 logs"),
        ({"log_probs": -make_emissions("the boat drifts")}, "negated logs"),
        ({"labels": LABELS[::-1], "blank_index": 0}, "Set blank_index=29"),
        ({"labels": [*LABELS[:-1], "a b"]}, r"labels\[29\]"),
        ({"labels": {"<pad>": 0, "a": 2}}, "columns 0 to 1"),
        ({"labels": []}, "labels is empty"),
        ({"labels": ["a"] * 100_001}, "limit of 100,000 labels"),
        ({"blank_index": 30}, "index into the 30 labels"),
        ({"beam": 100_001}, "at most 100000"),
        ({"lm_weight": -1}, "at least 0"),
    ],
)
def test_decode_ctc_invalid_argument_raises_input_error(arpa_model, arguments, message):
    with pytest.raises(ngramd.InputError, match=message):
        arpa_model.decode_ctc(**{"log_probs": make_emissions("the"), "labels": LABELS} | arguments)


def test_decode_ctc_with_zero_probabilities_returns_only_possible_text(arpa_model):
    log_probs = np.where(make_emissions("the _boat") > -1, 0, -np.inf)
    result = arpa_model.decode_ctc(log_probs, LABELS, top_k=5)
    assert [(item.text, item.score, item.posterior) for item in result.ranking] == [
        ("the boat", 0, 1)
    ]


@pytest.mark.parametrize(
    "weights", [{"oov_penalty": 50}, {"lm_weight": 1e100}, {"word_bonus": -1e100}]
)
def test_decode_ctc_keeps_only_possible_text_under_extreme_weights(arpa_model, weights):
    labels = [*LABELS, *"0123456789"]  # more than a frame expands once the search prunes
    log_probs = np.where(make_emissions("{tq}he zzoq", labels) > -2, 0, -np.inf)
    assert get_text(arpa_model, log_probs, labels, beam=1, **weights) in ("the zoq", "qhe zoq")


def test_decode_ctc_recovers_improbable_label_if_model_rejects_best_one(arpa_model):
    log_probs = make_emissions("the boqt")  # "a" is 13.8 below "q", beyond beam_threshold
    assert get_text(arpa_model, log_probs, oov_penalty=30) == "the boat"


def test_decode_ctc_label_threshold_skips_less_probable_labels(arpa_model):
    log_probs = make_emissions("the {gb}oat")  # "b" is -ln 0.6 = 0.51 below "g"
    texts = [get_text(arpa_model, log_probs, label_threshold=t, lm_weight=0.1) for t in (0.5, 0.6)]
    assert texts == ["the goat", "the boat"]


def test_decode_ctc_long_input_keeps_every_word_and_frame(arpa_model):
    # The back-pointers of 34,000 frames are compacted many times.
    log_probs = np.tile(make_emissions("the {gb}oat drifts_ "), (2000, 1))
    [transcript] = arpa_model.decode_ctc(log_probs, LABELS, beam=10).ranking
    assert transcript.text == " ".join(["the boat drifts"] * 2000)
    assert [word.start for word in transcript.words[1::3]] == list(range(4, 34_000, 17))


def test_decode_ctc_under_limits_narrows_beam_or_rejects_frames(arpa_model):
    limits = Limits(max_decode_steps=4 * 8 * 5, max_ctc_frames=8)
    model = ngramd.Model(arpa_model.stored, limits=limits)
    result = model.decode_ctc(make_emissions("the {gb}oat"), LABELS)
    assert (result.ranking[0].text, result.exact, result.beam) == ("the boat", False, 5)
    with pytest.raises(ngramd.LimitError, match="max_ctc_frames=8"):
        model.decode_ctc(make_emissions("the boats"), LABELS)
