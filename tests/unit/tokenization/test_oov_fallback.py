"""Raw text on a model of normalized text."""

import re
import statistics

import pytest

import ngramd

CORPUS = [
    "well known said no and or first",
    "the boat drifts",
    "it turns mr smith e g j",
    "one-off",
]
WRAPPED_LINE = "The boat drifts, and the boat drifts, and it"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return ngramd.train(CORPUS, tmp_path_factory.mktemp("raw") / "model.ngram", order=3, bits=32)


def join_tokens(model, text):
    return " ".join(token.token for token in model.explain(text, eos=False).per_token)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("well-known", "well known"),
        ("said—well—no", "said well no"),
        ("said--Well,no", "said well no"),
        ("and/or", "and or"),
        ("ﬁrst ＦＩＲＳＴ fir\xadst", "first first first"),
        ("said—One-Off—no", "said one-off no"),
        ("well-zebra zebra's 3.50 10:30", "well zebra zebra's 3.50 10:30"),
        ("The boat drifts. It turns", "the boat drifts </s> it turns"),
        ("“No!” said Smith", "no </s> said smith"),
        ("no ? no。no", "no </s> no </s> no"),
        ("Mr. J. Smith, e.g. the boat.or", "mr j smith e g the boat or"),
        ("The boat drifts.", "the boat drifts"),
    ],
)
def test_raw_text_gives_tokens_of_normalized_text(model, text, expected):
    assert join_tokens(model, text) == expected


@pytest.mark.parametrize(
    ("text", "sentence_count"),
    [
        (f"{WRAPPED_LINE}\nturns.", 1),
        (f"No. {WRAPPED_LINE}\r\nturns", 2),
        (f"{WRAPPED_LINE}\nturns", 2),  # no terminator shows that the lines are prose
        (f"{WRAPPED_LINE}\n\nturns.", 2),
        ("The boat\nturns.", 2),  # too short for a wrapped line
    ],
)
def test_line_break_in_punctuated_prose_is_a_space(model, text, sentence_count):
    result = model.explain(text)
    assert [token.token for token in result.per_token].count("</s>") == sentence_count
    assert result.tokens == len(result.per_token)


@pytest.mark.parametrize(
    ("context", "text", "following"),
    [
        ("The boat drifts.", "It", "turns"),
        ("The", "boat drifts.", "It turns"),
        ("The boat", "drifts", ". It turns"),
        ("The boat drifts", ". It", "turns"),
    ],
)
def test_terminator_at_a_junction_ends_the_sentence(model, context, text, following):
    [candidate] = model.rank([text], context=context, following=following).ranking
    # The `</s>` of a complete context belongs to that context.
    context_log_prob = model.log_probability(context, eos=context.endswith("."))
    expected = model.log_probability("the boat drifts\nit turns")
    assert context_log_prob + candidate.log_probability == pytest.approx(expected)


def test_decode_choice_with_terminator_scores_like_its_path(model):
    for path in model.decode([["drifts.", "drifts"], ["It", ""]], top_k=4).ranking:
        assert path.log_probability == pytest.approx(model.log_probability(path.text))


def test_character_model_reads_unknown_dash_as_space_and_terminator_as_boundary(train):
    model = train(["well known", "no"], tokenizer="characters", order=3)
    assert model.log_probability("Well-known. No!") == model.log_probability("well known\nno")


def test_raw_pages_score_within_ten_percent_of_normalized_pages(data, train):
    def normalize_page(page):
        sentences = re.split(r"[.!?]|\n\s*\n", page.lower())
        return "\n".join(" ".join(re.findall(r"[a-z]+(?:'[a-z]+)*", text)) for text in sentences)

    *corpus, book = (path.read_text() for path in sorted((data / "books/raw").iterdir()))
    model, lines = train(list(map(normalize_page, corpus)), order=3), book.splitlines()
    pages = ["\n".join(lines[start : start + 45]) for start in range(45, len(lines) - 45, 45)]

    ratios = [
        model.pooled_perplexity([page]).perplexity
        / model.pooled_perplexity([normalize_page(page)]).perplexity
        for page in pages
    ]

    assert min(ratios) > 0.9 and max(ratios) < 1.1
    assert statistics.median(ratios) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("corpus", "text", "expected"),
    [
        ("ıslak ince islak", "Islak İnce, ISLAK", "ıslak ince ıslak"),
        ("ISLAK İNCE INCE", "ıslak ince", "ISLAK İNCE"),
        ("ıslak ince internet", "Internet", "internet"),
        ("in istanbul", "In İstanbul", "in istanbul"),
    ],
)
def test_oov_fallback_converts_the_case_of_turkish_i(train, corpus, text, expected):
    tokens = train([corpus], order=1).explain(text, eos=False).per_token
    assert [(token.token, token.oov) for token in tokens] == [(w, False) for w in expected.split()]
