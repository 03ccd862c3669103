"""The arguments and the pickling of the library's models."""

import inspect
import itertools
import math
import pickle
import pydoc
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ngramd
from ngramd import kenlm
from ngramd.schema import ctc, filtering, requests, spelling, training
from ngramd.schema.keywords import list_keywords
from ngramd.schema.records import RecordOptions

CORPUS = ["the boat drifts", "the boat drifts slowly", "the river bends"]
RANK_LISTS = [{"candidates": ["the boat", "the river"], "reference": "the boat"}]

# For each public method, valid arguments and the struct that declares its options.
CALLS = {
    "__contains__": ({"word": "boat"}, None),
    "log_probability": ({"text": "boat"}, requests.ScoringOptions),
    "probability": ({"text": "boat"}, requests.ScoringOptions),
    "log_probabilities": ({"texts": ["boat"]}, requests.ScoringOptions),
    "perplexity": ({"texts": ["boat"]}, requests.ScoringOptions),
    "pooled_perplexity": ({"texts": ["boat"]}, requests.ScoringOptions),
    "create_perplexity_accumulator": ({}, requests.ScoringOptions),
    "compute_text_statistics": ({"texts": ["boat"]}, requests.ScoringOptions),
    "explain": ({"texts": ["boat"], "measure": "perplexity"}, requests.TextRequest),
    "rank": ({"candidates": ["boat", "river"]}, requests.RankRequest),
    "rank_batch": ({"lists": RANK_LISTS}, requests.RankBatchRequest),
    "decode": ({"slots": [["the"], ["boat", "river"]]}, requests.DecodeRequest),
    "decode_batch": ({"lists": [{"slots": [["the", ""]]}]}, requests.DecodeBatchRequest),
    "decode_ctc": ({"log_probs": [[0, 1]], "labels": ["", "a"]}, ctc.DecodeCtcRequest),
    "tune_ctc": (
        {"emissions": [[[0, 1]]], "references": ["a"], "labels": ["", "a"]},
        ctc.CtcTuneOptions,
    ),
    "warm_up_spelling": ({"error_model": None, "dictionaries": None}, None),
    "count_word_errors": ({"lists": [], "results": []}, None),
    "tune": ({"lists": RANK_LISTS}, requests.TuneOptions),
    "next": ({}, requests.NextRequest),
    "get_start_states": ({"count": 1, "bos": True}, None),
    "compute_next_log_probs": ({"states": [[1, -1]]}, None),
    "advance_states": ({"states": [[1, -1]], "token_ids": [3]}, None),
    "generate": ({"max_tokens": 3}, requests.GenerateRequest),
    "correct": ({"text": "the baot", "error_model": None}, spelling.CorrectRequest),
    "complete": ({"prefix": "boa", "error_model": None}, spelling.CompleteRequest),
    "count": ({"text": "boat"}, requests.CountRequest),
    "counts": ({"texts": ["boat"]}, requests.CountRequest),
    "count_occurrences": ({"texts": ["boat"]}, requests.CountRequest),
}
SCALARS = [
    *(None, True, 0, -1, 1, 2**31, 2**63, 2**64, 10**400, 0.5, 1e308, math.nan, -math.inf, 1j),
    *("", "false", "the boat", "a\0b", "\ud800", "x" * 5000, b"boat", object(), len),
    *(np.float32(2), np.int64(2), np.True_, np.array(1), np.zeros((2, 2)), np.array(["a", "b"])),
]
VALUES = [
    *SCALARS,
    *([], {}, [[]], [None], ["the", "boat"], ["\ud800"], [b"a"], [["a"], [1]], {1: 2}, {"a"}),
    *({"\ud800": 1}, [{"text": 1}], [{"text": "a", "context": ["b"]}], [{"candidates": None}]),
]
KEYS = ["text", "context", "score", "id", "candidates", "slots", "reference", "top_k", "scroe", 1]
nested_values = st.recursive(
    st.sampled_from(SCALARS),
    lambda children: (
        st.lists(children, max_size=3)
        | st.tuples(children)
        | st.dictionaries(st.sampled_from(KEYS), children, max_size=3)
    ),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def models(arpa_model, trigram_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "corpus.ngram"
    suffix_array = ngramd.train(CORPUS, path, kind="suffix-array")
    return [arpa_model, suffix_array, ngramd.mix([arpa_model, trigram_model])]


def get_parameter_names(method_name):
    arguments, request_type = CALLS[method_name]
    option_names = request_type.__struct_fields__ if request_type else ()
    return list(dict.fromkeys([*arguments, *option_names]))


def call_method(model, method_name, overrides):
    """Call a method with `overrides`. Any exception but an NgramdError fails the test."""
    if type(overrides.get("samples")) is int and overrides["samples"] == 2**31:
        return  # valid, and hours of work
    with suppress(ngramd.NgramdError):
        getattr(model, method_name)(**CALLS[method_name][0] | overrides)


def test_calls_cover_every_public_method_with_parameters():
    methods = inspect.getmembers(ngramd.Model, inspect.isfunction)
    names = {name for name, method in methods if len(inspect.signature(method).parameters) > 1}
    # `execute` takes a validated request.
    assert {name for name in names if not name.startswith("_")} - {"execute"} <= CALLS.keys()


@pytest.mark.parametrize("method_name", CALLS)
def test_method_with_one_arbitrary_argument_returns_or_raises_ngramd_error(models, method_name):
    for model in models:
        for name in get_parameter_names(method_name):
            for value in VALUES:
                call_method(model, method_name, {name: value})


@pytest.mark.parametrize("method_name", CALLS)
@settings(max_examples=40)
@given(data=st.data())
def test_method_with_nested_arguments_returns_or_raises_ngramd_error(models, method_name, data):
    names = st.sampled_from(get_parameter_names(method_name))
    indices = st.integers(0, len(models) - 1)
    overrides = data.draw(st.dictionaries(names, nested_values, min_size=1, max_size=2))
    call_method(models[data.draw(indices)], method_name, overrides)


def call_with_arbitrary_values(function, arguments, names, values=VALUES):
    """Call `function` with each of `values` for each of `names`, in addition to `arguments`."""
    for name in dict.fromkeys([*arguments, *names]):
        for value in values:
            with suppress(ngramd.NgramdError):
                function(**arguments | {name: value})


def test_kenlm_module_with_arbitrary_arguments_returns_or_raises_a_builtin_error(models):
    """Like KenLM's module, it raises Python's own exceptions."""
    for path in (model.path for model in models[:2]):
        model, state = kenlm.Model(path), kenlm.State()
        calls = [
            (kenlm.Model, [path]),
            (model.__contains__, ["boat"]),
            (model.score, ["the boat", True, True]),
            (model.full_scores, ["the boat", True, True]),
            (model.perplexity, ["the boat"]),
            (model.BeginSentenceWrite, [state]),
            (model.NullContextWrite, [state]),
            (model.BaseScore, [state, "boat", state]),
            (model.BaseFullScore, [state, "boat", state]),
        ]
        expected = model.score("the boat")
        for function, arguments in calls:
            for index, value in itertools.product(range(len(arguments)), VALUES):
                with suppress(TypeError, ValueError, AttributeError, OSError):
                    function(*arguments[:index], value, *arguments[index + 1 :])
        assert model.score("the boat") == expected


def test_load_and_mix_with_arbitrary_arguments_raise_ngramd_error(
    arpa_model, trigram_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    arguments = {"models": [arpa_model, trigram_model]}
    call_with_arbitrary_values(ngramd.load, {"path": None}, [])
    call_with_arbitrary_values(ngramd.Mixture, arguments, ["weights"])
    names = ["weights", "heldout", *RecordOptions.__struct_fields__]
    call_with_arbitrary_values(ngramd.mix, arguments, names)


@pytest.mark.parametrize(
    ("function_name", "arguments", "options_type"),
    [
        ("train", {"corpus": CORPUS, "output": "out.ngram", "order": 2}, training.TrainOptions),
        ("count", {"corpus": CORPUS, "output": "out.counts", "order": 2}, training.CountOptions),
        ("convert", {"source": "in.arpa", "target": "out.ngram"}, training.ConvertOptions),
        (
            "adapt",
            {"base": "in.ngram", "corpus": CORPUS, "output": "out.ngram", "weight": 0.5},
            training.AdaptOptions,
        ),
        (
            "filter_corpus",
            {
                "model": "in.ngram",
                "inputs": "in.txt",
                "output": "out.txt",
                "rejected": None,
                "max_perplexity": 100,
            },
            filtering.FilterOptions,
        ),
    ],
    ids=["train", "count", "convert", "adapt", "filter_corpus"],
)
@pytest.mark.filterwarnings("ignore::ngramd.NgramdWarning")
def test_build_function_with_one_arbitrary_argument_returns_or_raises_ngramd_error(
    fixtures_directory, trigram_model, tmp_path, monkeypatch, function_name, arguments, options_type
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(fixtures_directory / "arpa/clean.arpa", "in.arpa")
    shutil.copy(trigram_model.path, "in.ngram")
    Path("in.txt").write_text("\n".join(CORPUS))
    names = [name for name in options_type.__struct_fields__ if name != "scheduler"]
    function = getattr(ngramd, function_name)
    function(**arguments)
    call_with_arbitrary_values(function, arguments, names, [v for v in VALUES if v is not None])
    with pytest.raises(ngramd.InputError, match="scheduler"):  # a string would be an address
        function(**arguments, scheduler=1)


@pytest.mark.parametrize(
    ("method_name", "arguments", "message"),
    [
        ("probability", {"context": ["the", "boat"]}, "context must be a string"),
        ("next", {"context": ["the", "boat"]}, "context must be a string"),
        ("log_probability", {"bos": "false"}, "bos must be a boolean"),
        ("log_probability", {"details": True}, "details is not a parameter"),
        ("probability", {"base": 10}, "base is not a parameter"),
        ("log_probabilities", {"texts": "boat"}, "texts must be a list"),
        ("log_probabilities", {"texts": {"text": "boat"}}, "texts must be a list"),
        (
            "log_probabilities",
            {"texts": [*["boat"] * 2100, {"text": "boat", "contxt": "the"}]},
            r"texts\[2100\].contxt is not a known field",
        ),
        ("rank", {"candidates": [{"text": "a", "scroe": 1}]}, r"candidates\[0\].scroe is not"),
        ("rank", {"model": "other"}, "model is not a parameter"),
        ("rank_batch", {"beam": 1}, "beam is not a known field"),
        ("tune", {"lm_weight": 1}, "lm_weight is not a parameter"),
        (
            "count_occurrences",
            {"texts": [{"text": "a", "context": "b"}]},
            r"texts\[0\].context does",
        ),
    ],
)
def test_method_rejects_an_argument_that_it_would_ignore(
    arpa_model, method_name, arguments, message
):
    with pytest.raises(ngramd.InputError, match=message):
        getattr(arpa_model, method_name)(**CALLS[method_name][0] | arguments)


def test_dir_lists_the_lazy_exports():
    assert set(ngramd.__all__) <= set(dir(ngramd))


def test_help_lists_the_options_with_their_defaults(arpa_model):
    assert "top_k=10: The number of tokens to return." in pydoc.render_doc(arpa_model.next)
    for method_name, option in ("count", "verbatim"), ("correct", "markup"), ("complete", "prefix"):
        assert f"{option}=" in pydoc.render_doc(getattr(arpa_model, method_name))


@pytest.mark.parametrize("method_name", [name for name in CALLS if CALLS[name][1]])
def test_keyword_type_has_exactly_the_options_that_its_method_accepts(arpa_model, method_name):
    method = getattr(arpa_model, method_name)
    typed_names = set(list_keywords(method))
    data_names = {"text", "texts", *inspect.signature(method).parameters}
    for name in set(CALLS[method_name][1].__struct_fields__) - data_names:
        with pytest.raises(ngramd.InputError) as caught:
            method(**CALLS[method_name][0] | {name: object()})
        is_rejected = "is not a parameter" in str(caught.value)
        assert is_rejected == (name not in typed_names), name


def test_log_probability_rejects_1_for_bos_after_a_call_with_true(arpa_model):
    arpa_model.log_probability("boat", bos=True)
    with pytest.raises(ngramd.InputError, match="bos must be a boolean"):
        arpa_model.log_probability("boat", bos=1)


def test_log_probabilities_scores_the_keys_of_a_mapping(arpa_model):
    expected = [arpa_model.log_probability("boat"), arpa_model.log_probability("text")]
    assert arpa_model.log_probabilities({"boat": 2, "text": 1}).tolist() == pytest.approx(expected)


def test_rank_accepts_numpy_values_and_generators(arpa_model):
    texts, scores = np.array(["boat", "river"]), np.array([0.5, 4], np.float32)
    candidates = ({"text": text, "score": score} for text, score in zip(texts, scores, strict=True))
    assert arpa_model.rank(candidates, top_k=np.int64(1), base="10") == arpa_model.rank(
        [{"text": "boat", "score": 0.5}, {"text": "river", "score": 4}], top_k=1, base=10
    )


def test_pickled_model_loads_the_same_file_after_chdir(
    arpa_model, trigram_model, tmp_path, monkeypatch
):
    for name, source in ("first", arpa_model), ("second", trigram_model):
        (tmp_path / name).mkdir()
        shutil.copy(source.stored.file.path, tmp_path / name / "model.ngram")
    monkeypatch.chdir(tmp_path / "first")
    model = ngramd.load("model.ngram")
    monkeypatch.chdir(tmp_path / "second")
    assert pickle.loads(pickle.dumps(model)).info.fingerprint == arpa_model.info.fingerprint


def test_unpickling_fails_if_the_file_was_replaced(arpa_model, trigram_model, tmp_path):
    path = Path(shutil.copy(arpa_model.stored.file.path, tmp_path / "model.ngram"))
    pickled = pickle.dumps(ngramd.mix([ngramd.load(path)]))
    Path(shutil.copy(trigram_model.stored.file.path, tmp_path / "new.ngram")).replace(path)
    with pytest.raises(ngramd.ModelFormatError, match="is not the model that was pickled"):
        pickle.loads(pickled)


def test_mix_reads_heldout_prose_by_paragraphs(train, tmp_path):
    corpora = "The boat drifts down the river.", "The boat. Drifts down. The river."
    models = [train([f"{corpus} " * 5], prose=True, order=2) for corpus in corpora]
    heldout = tmp_path / "heldout.txt"
    heldout.write_text("The boat\ndrifts down\nthe river.\n")
    expected = ngramd.mix(models, heldout=corpora[:1]).weights
    assert expected[models[0].name] > 0.9
    assert ngramd.mix(models, heldout=heldout).weights == pytest.approx(expected)


def test_train_errors_with_arbitrary_arguments_raises_ngramd_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pairs.csv").write_text("noisy,correct\nteh,the\n")
    arguments = {"pairs": "pairs.csv", "output": "errors.json", "model": None}
    call_with_arbitrary_values(ngramd.train_errors, arguments, RecordOptions.__struct_fields__)
