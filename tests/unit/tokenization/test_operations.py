"""Each operation with each tokenizer."""

import itertools
import lzma
import random

import pytest

import ngramd

SPACE_IS_A_TOKEN = ("characters", "bytes")


@pytest.mark.parametrize("prose", [False, True])
def test_rank_context_text_and_following_score_as_concatenation(get_model, tokenizer_name, prose):
    model = get_model(tokenizer_name, prose=prose)
    combined = model.log_probability("The boat drifts on")
    for parts in [("The boat ", "drifts ", "on"), ("The boat", " drifts", " on")]:
        context, text, following = parts
        [rest] = model.rank([text], context=context, following=following).ranking
        start = model.log_probability(context, eos=False)
        assert start + rest.log_probability == pytest.approx(combined)


def test_log_probability_ignores_spaces_at_sentence_edges(get_model, tokenizer_name):
    model = get_model(tokenizer_name)
    clean = model.log_probability("The boat\nThe river")
    assert model.log_probability("\tThe boat \n  \n The river ") == clean
    assert model.log_probability(" The boat\nThe river ", context="on\n ", eos=True) == clean
    assert model.log_probability(" <s> The boat\nThe river </s> ", bos=False, eos=False) == clean


def test_character_text_after_context_has_no_implied_space(train):
    model = train(["ab a"], tokenizer="characters", order=2)
    after_a = {token.text: token.probability for token in model.next("a").next}
    assert model.probability("b", context="a") == after_a["b"]
    assert model.probability(" ", context="a") == after_a[" "]
    assert model.probability("  a", context="b ") == model.probability("a", context="b ")
    texts = [{"text": " a", "context": context} for context in ("b", "b ", "")]
    assert [result.tokens for result in model.explain(texts).results] == [2, 1, 1]


def test_rank_word_bonus_and_boosts_apply_to_whole_words(get_model, tokenizer_name):
    texts = ["The boat drifts", "The boats , sloop , sloop", ""]
    boosts = {"boat drifts": 1.0, "boat": 10.0, "Sloop": 100.0}
    model = get_model(tokenizer_name)
    plain = {candidate.index: candidate for candidate in model.rank(texts, details=True).ranking}
    for candidate in model.rank(texts, word_bonus=0.25, boosts=boosts, details=True).ranking:
        waived_cost = plain[candidate.index].terms.spelling_cost - candidate.terms.spelling_cost
        assert (waived_cost > 0) == ("sloop" in candidate.text)  # a boosted unknown word
        assert candidate.total - plain[candidate.index].total == pytest.approx(
            [3, 4, 0][candidate.index] / 4 + [11, 200, 0][candidate.index] + waived_cost
        )


@pytest.mark.parametrize("context", [None, "on"])
def test_decode_totals_equal_ranking_of_all_paths(get_model, tokenizer_name, context):
    model, separator = get_model(tokenizer_name), " "
    slots = [["The", "A"], ["boat", "river", ""], ["drifts", "bends on"]]
    if tokenizer_name in SPACE_IS_A_TOKEN:
        slots, separator = [["The", "A"], [" ", ""], ["b", "c"], ["oat", "oat "], ["on"]], ""
    options = {"context": context, "word_bonus": 0.5, "top_k": 100}
    paths = [separator.join(filter(None, path)) for path in itertools.product(*slots)]
    expected = {
        candidate.text: candidate.total for candidate in model.rank(paths, **options).ranking
    }
    totals = {path.text: path.total for path in model.decode(slots, **options).ranking}
    assert totals == pytest.approx(expected)


def test_decode_prose_choice_with_terminator_ends_sentence(get_model):
    model = get_model("words+punctuation", prose=True)
    for path in model.decode([["on.", "on", "on!"], ["The"], ["boat."]], top_k=3).ranking:
        result = model.explain(path.text)
        assert path.log_probability == pytest.approx(result.log_probability)
        assert path.tokens == result.tokens


def test_word_errors_count_words_for_every_tokenizer(get_model, tokenizer_name):
    model = get_model(tokenizer_name)
    lists = [{"candidates": ["The sloops drift"], "reference": "the boat drift"}]
    errors = model.count_word_errors(lists, model.rank_batch(lists).results)
    assert (errors.words, errors.after) == (3, 1)
    assert model.tune(lists).errors.after == 1


def test_generate_returns_detokenized_text(tokenizers, tokenizer_name, train):
    model = train(["the boat drifts on"] * 3, tokenizer=tokenizers[tokenizer_name], order=8)
    assert model.generate(temperature=0).samples[0].text == "the boat drifts on"
    [sample] = model.generate("the boat", temperature=0).samples
    space = "" if tokenizer_name.startswith(("white", "words")) else " "
    assert sample.text == space + "drifts on"
    rescored = model.log_probability(sample.text, context="the boat", eos=True)
    assert sample.log_probability == pytest.approx(rescored)


@pytest.mark.parametrize(
    ("settings", "prefix", "token", "text"),
    [
        (("words", "upper"), "doesn’", "DOESN'T", None),
        (("characters", "lower"), " ", "▁", " "),
        (("bytes", "lower"), "B", "<0x62>", "b"),
        (("bytes",), "<0x62", "<0x62>", "b"),
        (("bytes",), " ", "<0x20>", " "),
        (("byte-level", "lower"), " Bo", "Ġboa", " boa"),
        (("byte-level", "lower"), "Ġbo", "Ġboa", " boa"),
        (("word-piece",), " bo", "boat", " boat"),
        (("word-piece",), "##s", "##s", "s"),
    ],
)
def test_next_prefix_is_normalized_like_text(get_model, settings, prefix, token, text):
    [only] = get_model(*settings).next("the", prefix=prefix, verbatim=True).next
    assert (only.token, only.text) == (token, text)


def test_mix_requires_equal_tokenizers(get_model, tokenizers, tokenizer_name, train, lines):
    model, other = get_model(tokenizer_name), train(lines[:2], tokenizer=tokenizers[tokenizer_name])
    mixture = ngramd.mix([model, other], [1, 0])
    assert mixture.log_probability(lines[0]) == pytest.approx(model.log_probability(lines[0]))
    assert ngramd.mix([model, other], heldout=lines[2:]).weights[model.name] > 0.5
    with pytest.raises(ngramd.InputError, match="different tokenizers"):
        ngramd.mix([model, get_model(tokenizer_name, "lower")])


def test_character_model_ranks_chinese_above_permutations_over_http(data, train, serve):
    model = train(data / "zh/train.txt.xz", tokenizer="characters", bits=8)
    heldout = lzma.decompress((data / "zh/heldout.txt.xz").read_bytes()).decode().split()
    rng, lists = random.Random(1), []
    for sentence in heldout:
        shuffles = {"".join(rng.sample(sentence, len(sentence))) for _ in range(5)} - {sentence}
        lists.append({"candidates": [*sorted(shuffles), sentence]})  # a tie counts as a loss
    results = serve(model.stored.file.path).post("/v1/rank/batch", lists=lists).json["results"]
    wins = [
        result["ranking"][0]["text"] == sentence
        for result, sentence in zip(results, heldout, strict=True)
    ]
    assert sum(wins) > 0.99 * len(wins) > 2000


@pytest.mark.parametrize("verbatim", [False, True])
def test_decode_phrase_boosts_equal_ranking_of_all_paths(get_model, tokenizer_name, verbatim):
    model = get_model(tokenizer_name)
    slots = [["The", "the blue"], ["blue", "", "blue."], ["nile", "nile's", "曹"], ["操", "on", ""]]
    if tokenizer_name in SPACE_IS_A_TOKEN:
        slots = [
            ["the ", ""],
            ["bl", "xbl"],
            ["ue", "ue b", "ue."],
            [" ", ""],
            ["nile", "曹操"],
            ["s", ""],
        ]
    boosts = {"blue nile": 100.0, "the blue": 10.0, "blue": 1.0, "曹 操": 1000.0, "nile on": -0.5}
    options = {"boosts": boosts, "details": True, "top_k": 200, "verbatim": verbatim}
    paths = model.decode(slots, **options).ranking
    candidates = model.rank([path.text for path in paths], **options).ranking
    expected = {candidate.text: candidate.terms.boost for candidate in candidates}
    assert [path.terms.boost for path in paths] == [expected[path.text] for path in paths]
    assert [path.total for path in paths] == pytest.approx([c.total for c in candidates])
    assert {11, 111, 1011} <= set(expected.values())


@pytest.mark.parametrize("boost", ["heron doesn't", "heron doesn’t", "Heron Doesn’t"])
def test_boost_matches_any_apostrophe_and_inside_quotes(get_model, tokenizer_name, boost):
    texts = ["the heron doesn't", "the heron doesn’t.", "“heron doesn’t”", "the heron does"]
    result = get_model(tokenizer_name).rank(texts, boosts={boost: 7}, details=True)
    boosts = {candidate.index: candidate.terms.boost for candidate in result.ranking}
    assert boosts == {0: 7, 1: 7, 2: 7, 3: 0}


@pytest.mark.parametrize("prose", [False, True])
def test_details_of_an_empty_candidate_locate_the_following_text(get_model, tokenizer_name, prose):
    model = get_model(tokenizer_name, prose=prose)
    options = {"following": "the boat drifts", "details": True, "eos": False}
    for result in model.rank([""], **options), model.decode([[""]], **options):
        tokens = result.ranking[0].per_token
        assert {token.field for token in tokens} == {"following"}
        assert (tokens[0].start, tokens[-1].end) == (0, 15)


@pytest.mark.parametrize(("unit", "start"), [("code-point", 2), ("utf-16", 3)])
def test_token_offsets_count_the_offset_unit(get_model, unit, start):
    model, options = get_model("words"), {"offset_unit": unit, "eos": False}
    [candidate] = model.rank(["😀 boat"], following="😀 on", details=True, **options).ranking
    spans = {token.token: (token.start, token.end) for token in candidate.per_token}
    assert (spans["boat"], spans["on"]) == ((start, start + 4), (start, start + 2))
    assert model.explain("😀 boat", **options).per_token[-1].start == start
