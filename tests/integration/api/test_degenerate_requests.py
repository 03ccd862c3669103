"""Valid requests with degenerate inputs, for every kind of model and tokenizer, never get 500."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import inspect

import ngramd
from ngramd.api.app import create_app
from ngramd.api.endpoints import ENDPOINTS
from ngramd.cache.cached_model import Cache
from ngramd.cache.store import MemoryStore
from ngramd.schema.spelling import UNUSED_FIELDS, SpellingOptions
from tests.unit.tokenization.conftest import tokenizers  # noqa: F401

EXAMPLE_COUNT = 50
CORPUS = ["The boat drifts.", "The river bends, and the boat drifts.", "A boat!", "曹操 a 1"]
TRAINING_OPTIONS = {
    "prose": {"tokenizer": "words", "case": "lower", "prose": True},
    "prose-unigram": {"tokenizer": "words", "case": "lower", "prose": True, "order": 1},
    "mle": {"smoothing": "mle"},
    "stupid-backoff": {"smoothing": "stupid-backoff"},
    "suffix-array": {"kind": "suffix-array"},
}
LABEL_SETS = [
    ["<pad>", *"|abcdefghijklmnopqrstuvwxyz'"],
    ["<blk>", "▁the", "▁bo", "at", "▁", "▁a", *"abdefhinorstv."],
    ["<pad>", "曹", "操", "a"],
    ["<pad>"],
]
FRAGMENTS = ["", " ", "\n", "a", "boat", "The baot", ".", ",", "<s>", "</s>", "<unk>", "[NOISE]"]
FRAGMENTS += ["zqx", "É\u0301", "\0", "\xad", "😀", "曹", "20", "’", "-\n", "<b>", "*", "▁", "İ"]

texts = st.sampled_from(["", "", " ", "."]) | st.lists(st.sampled_from(FRAGMENTS), max_size=3).map(
    "".join
)
names = st.sampled_from(
    ["boat", "the boat", "a", "[NOISE]", "zqx", "曹", "É\u0301", "a.", "<s>", "’"]
)


def build_strategy(info, name=""):
    """Return a strategy of small, valid JSON values of the type `info`, for the field `name`."""
    match info:
        case inspect.Metadata():
            return build_strategy(info.type, name)
        case inspect.UnionType():
            members = [member for member in info.types if not isinstance(member, inspect.NoneType)]
            return st.one_of([build_strategy(member, name) for member in members])
        case inspect.StrType():
            return st.sampled_from(["[NOISE]", "a", "."]) if info.pattern else texts
        case inspect.BoolType():
            return st.sampled_from([True, False])
        case inspect.LiteralType():
            return st.sampled_from(info.values)
        case inspect.IntType() | inspect.FloatType():
            is_float = isinstance(info, inspect.FloatType)
            numbers = [0, 1, 2, 3] + [0.5, -1.0, 1e-300, 1e100, -1e100] * is_float
            return st.sampled_from([number for number in numbers if is_in_range(number, info)])
        case inspect.ListType():
            items = build_strategy(info.item_type, f"{name}[]")
            return st.lists(items, min_size=int(name == "slots[]"), max_size=3)
        case inspect.DictType():
            return st.dictionaries(names, build_strategy(info.value_type), max_size=2)
    if name == "lattice":
        return build_lattices(info)
    return build_struct_strategy(info)


def build_field_strategy(field):
    """Return a strategy of the values of `field` that differ from its omission."""
    if isinstance(field.default, bool):
        return st.just(not field.default)
    if field.name == "following":
        return st.sampled_from(FRAGMENTS)
    return build_strategy(field.type, field.name)


def is_in_range(number, info):
    return (
        (info.ge is None or number >= info.ge)
        and (info.gt is None or number > info.gt)
        and (info.le is None or number <= info.le)
        and (info.lt is None or number < info.lt)
    )


def build_struct_strategy(info, excluded=()):
    """Return a strategy of the required fields of `info`, one of each pair, and any others."""
    fields = {
        field.encode_name: build_field_strategy(field)
        for field in info.fields
        if field.name not in ("model", *excluded)
    }
    required = {field.encode_name for field in info.fields if field.required} & fields.keys()
    pairs = [pair for pair in (("text", "texts"), ("slots", "lattice")) if pair[1] in fields]
    alternatives = pairs[0] if pairs else ()
    optional = {name: fields[name] for name in fields if name not in {*required, *alternatives}}
    return st.one_of(
        [
            st.fixed_dictionaries(
                {name: fields[name] for name in sorted({*required, *chosen})}, optional=optional
            )
            for chosen in [[name] for name in alternatives] or [[]]
        ]
    )


def build_lattices(info):
    """Return a strategy of lattices whose arcs form a chain, with one parallel to the chain."""
    arcs = build_struct_strategy(info.fields[2].type.item_type, excluded=("from_", "to"))

    def connect_arcs(arcs):
        end = max(len(arcs) - 1, len(arcs[:1]))
        spans = [*((node, node + 1) for node in range(end)), (0, end)]
        arcs = [arc | {"from": a, "to": b} for arc, (a, b) in zip(arcs, spans, strict=False)]
        return {"start": 0, "end": end, "arcs": arcs}

    return st.lists(arcs, max_size=4).map(connect_arcs)


@st.composite
def emissions(draw):
    """Return labels with no frame, with silence, or with a few labels between silences."""
    labels = draw(st.sampled_from(LABEL_SETS))
    columns = draw(st.lists(st.integers(0, len(labels) - 1), max_size=3))
    silence = [0] * draw(st.sampled_from([0, 1, 4]))
    peak = draw(st.sampled_from([9.0, 1e4, 0.0]))
    frames = [[peak * (i == column) for i in range(len(labels))] for column in silence + columns]
    return {"labels": labels, "log_probs": frames}


@pytest.fixture(scope="module")
def models(tmp_path_factory, arpa_model, tokenizers):  # noqa: F811
    directory = tmp_path_factory.mktemp("degenerate")
    tokenizer_options = {name: {"tokenizer": value} for name, value in tokenizers.items()}
    return [arpa_model] + [
        ngramd.train(CORPUS, directory / f"{name}.ngram", **options)
        for name, options in (TRAINING_OPTIONS | tokenizer_options).items()
    ]


@pytest.mark.parametrize("endpoint", ENDPOINTS, ids=lambda endpoint: endpoint.path)
def test_valid_options_with_degenerate_inputs_never_return_500(models, endpoint, caplog):
    client = create_app(models, cache=Cache(MemoryStore(2**20), "always")).test_client()
    model_names = [model.name for model in models] + [{"prose": 0.5, "prose-unigram": 0.5}]
    is_spelling = issubclass(endpoint.request_type, SpellingOptions)
    excluded = UNUSED_FIELDS if is_spelling else ("labels", "log_probs", "blank_index")
    options = build_struct_strategy(inspect.type_info(endpoint.request_type), excluded)
    inputs = emissions() if endpoint.path == "/v1/decode/ctc" else st.just({})
    statuses = []

    @settings(max_examples=EXAMPLE_COUNT)
    @given(options, inputs)
    def check_status(options, inputs):
        for name in model_names:
            caplog.clear()
            response = client.post(endpoint.path, json=options | inputs | {"model": name})
            assert response.status_code in (200, 413, 422), f"{name}: {caplog.text}"
            statuses.append(response.status_code)

    check_status()
    # Only one model counts. Elsewhere, most requests must reach the operation and succeed.
    assert statuses.count(200) > len(statuses) / (30 if endpoint.path == "/v1/count" else 4)
