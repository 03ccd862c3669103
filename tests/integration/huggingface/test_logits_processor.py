"""NgramLogitsProcessor with a small tokenizer and generator, which need no download."""

import copy
import importlib
import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx

import ngramd

PLAIN = ["i want thai food", "i want soup", "we want thai soup", "soup"]
PUNCTUATED = ["I want soup.", "We want Mr. Thai.", "We want soup, food."]
WORDS = "I i We we want Want Thai th food soup Mr zebra"
START, END, PREVIOUS = "<|startoftranscript|>", "<|endoftext|>", "<|startofprev|>"
TIMESTAMP = "<|0.00|>"


def build_tokenizer(special_tokens, words=WORDS):
    """Return a byte-level BPE tokenizer in which each of `words` is a token, after a space too."""
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    byte_level = tokenizers.pre_tokenizers.ByteLevel
    library = tokenizers.Tokenizer(tokenizers.models.BPE())
    library.pre_tokenizer = byte_level(add_prefix_space=False)
    library.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(initial_alphabet=byte_level.alphabet())
    library.train_from_iterator([f"{word} {word}" for word in words.split()], trainer)
    library.add_special_tokens(special_tokens)
    library.add_tokens([TIMESTAMP])
    return PreTrainedTokenizerFast(tokenizer_object=library, eos_token=END, pad_token=END)


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


@pytest.fixture(scope="module")
def whisper_tokenizer():
    return build_tokenizer([END, START, PREVIOUS])


@pytest.fixture(scope="module")
def gpt_tokenizer():
    return build_tokenizer([END])


@pytest.fixture
def train_with(train, tmp_path):
    def train_model(corpus, tokenizer, **options):
        tokenizer.save_pretrained(tmp_path)
        return train(corpus, tokenizer=tmp_path / "tokenizer.json", **options)

    return train_model


@pytest.fixture
def model(train_with, whisper_tokenizer):
    return train_with(PLAIN, whisper_tokenizer, order=3)


def create_processor(model, tokenizer, lm_weight=1.0, **options):
    from ngramd.transformers import NgramLogitsProcessor

    return NgramLogitsProcessor(model, tokenizer, lm_weight, **options)


def compute_terms(processor, text):
    """Return what `processor` adds to each token after `text`, by token."""
    import torch

    tokenizer = processor.tokenizer
    input_ids = torch.tensor([tokenizer.encode(text)])
    terms = processor(input_ids, torch.zeros(1, len(tokenizer)))[0].tolist()
    return {token: terms[index] for token, index in tokenizer.get_vocab().items()}


def score_after(model, context, text):
    return approx(model.log_probability(text, context=context, eos=False), abs=1e-5)


def score_end(model, context):
    return math.log(model.next(context).end_probability)


@pytest.mark.parametrize("kind", ["ngram", "suffix-array", "mixture"])
def test_text_and_end_tokens_get_their_log_probability(train_with, whisper_tokenizer, model, kind):
    if kind != "ngram":
        other = train_with(PLAIN[1:], whisper_tokenizer, kind="suffix-array")
        model = ngramd.mix([model, other]) if kind == "mixture" else other
    processor = create_processor(model, whisper_tokenizer)
    assert compute_terms(processor, START)["Ġi"] == score_after(model, None, "i")
    terms = compute_terms(processor, f"{START} i want")
    assert terms["Ġsoup"] == score_after(model, "i want", "soup")
    assert terms["Ġzebra"] == score_after(model, "i want", "<unk>")
    assert terms[END] == approx(score_end(model, "i want"))
    assert terms[TIMESTAMP] == terms[START] == terms[PREVIOUS] == 0


def test_options_scale_and_shift_the_terms(model, whisper_tokenizer):
    plain = compute_terms(create_processor(model, whisper_tokenizer), f"{START} i")
    options = {"token_bonus": 2, "oov_penalty": 3, "eos_token_id": [whisper_tokenizer.eos_token_id]}
    terms = compute_terms(create_processor(model, whisper_tokenizer, 0.5, **options), f"{START} i")
    for token, shift in {"Ġwant": 2, "Ġzebra": -1, END: 0, TIMESTAMP: 0}.items():
        assert terms[token] == approx(0.5 * plain[token] + shift)


def test_prompt_padding_and_timestamps_are_not_context(model, whisper_tokenizer):
    processor = create_processor(model, whisper_tokenizer)
    for text in ("", " i want"):
        decorated = f"{END}{PREVIOUS} we want{START}{TIMESTAMP}{text}{TIMESTAMP}{TIMESTAMP}"
        assert compute_terms(processor, decorated) == compute_terms(processor, START + text)


@pytest.mark.parametrize("case", ["keep", "lower", "upper"])
def test_token_in_another_case_is_scored_in_the_case_of_the_model(
    train_with, whisper_tokenizer, case
):
    model = train_with(PLAIN, whisper_tokenizer, order=2, case=case)
    processor = create_processor(model, whisper_tokenizer)
    terms = compute_terms(processor, f"{START} I Want")
    assert terms["ĠThai"] == score_after(model, "i want", "thai")
    assert compute_terms(processor, f"{START} Thai")["Ġfood"] == score_after(model, "thai", "food")


def test_model_without_punctuation_skips_comma_and_scores_full_stop_as_end(
    model, whisper_tokenizer
):
    processor = create_processor(model, whisper_tokenizer)
    terms = compute_terms(processor, f"{START} i, want soup")
    assert compute_terms(processor, f"{START} i want soup")["ĠWe"] == terms["ĠWe"]
    assert terms["."] == terms["Ċ"] == terms[END] == approx(score_end(model, "i want soup"))
    terms = compute_terms(processor, f"{START} i want soup.")
    assert terms[END] == 0
    assert terms["ĠWe"] == score_after(model, None, "we")


@pytest.mark.parametrize("options", [{}, {"oov_penalty": 3, "token_bonus": 1}])
@pytest.mark.parametrize(
    ("corpus", "text", "separator"),
    [(PLAIN, "i want", ","), (PLAIN, "soup.", "."), (PUNCTUATED, "I want soup.\n", "\n")],
)
def test_unscored_separator_keeps_its_margin_to_the_best_other_token(
    torch, train_with, whisper_tokenizer, corpus, text, separator, options
):
    model = train_with(corpus, whisper_tokenizer)
    processor = create_processor(model, whisper_tokenizer, **options)
    separator_id, word_id = whisper_tokenizer.encode(f"{separator} zebra")
    scores = torch.full((3, len(whisper_tokenizer)), -math.inf)
    scores[:, separator_id] = -2
    scores[:2, word_id] = torch.tensor([-1.0, -2.5])
    result = processor(torch.tensor([whisper_tokenizer.encode(f"{START} {text}")] * 3), scores)
    assert (result[:2, word_id] < scores[:2, word_id]).all()
    assert (result[:2, separator_id] - result[:2, word_id]).tolist() == approx([-1, 0.5], abs=1e-5)
    assert torch.equal(result[2], scores[2])


def test_model_with_punctuation_starts_a_sentence_only_where_that_is_more_probable(
    train_with, whisper_tokenizer
):
    model = train_with(PUNCTUATED, whisper_tokenizer, order=3)
    processor = create_processor(model, whisper_tokenizer)
    assert compute_terms(processor, f"{START} We want soup")[","] == score_after(
        model, "We want soup", ","
    )
    terms = compute_terms(processor, f"{START} I want soup.")
    assert terms["ĠWe"] - score_end(model, "I want soup.") == score_after(model, None, "We")
    terms = compute_terms(processor, f"{START} I want soup. We")
    assert terms["Ġwant"] == score_after(model, "We", "want")
    terms = compute_terms(processor, f"{START} We want Mr. Thai")
    assert terms["."] == score_after(model, "We want Mr. Thai", ".")


def test_model_without_leading_space_scores_first_token_without_its_space(
    train_with, gpt_tokenizer, whisper_tokenizer
):
    model = train_with(PLAIN, gpt_tokenizer, order=3)
    processor = create_processor(model, whisper_tokenizer)
    assert "Ġi" not in model
    assert compute_terms(processor, START)["ĠI"] == score_after(model, None, "i")
    assert compute_terms(processor, f"{START} I")["Ġwant"] == score_after(model, "i", "want")


def test_other_generator_takes_first_step_as_prompt_unless_prompt_length_is_set(
    train_with, gpt_tokenizer
):
    model = train_with(PLAIN, gpt_tokenizer, order=3)
    processor = create_processor(model, gpt_tokenizer)
    for prompt in ("soup food we", "zebra"):
        assert compute_terms(processor, prompt)["Ġi"] == score_after(model, None, "i")
        assert compute_terms(processor, f"{prompt} i")["Ġwant"] == score_after(model, "i", "want")
    processor = create_processor(model, gpt_tokenizer, prompt_length=1)
    assert compute_terms(processor, "zebra i want")["Ġsoup"] == score_after(model, "i want", "soup")


def test_reordered_beams_on_several_threads_equal_separate_rows(torch, model, whisper_tokenizer):
    processor = create_processor(model, whisper_tokenizer)
    choices = whisper_tokenizer.encode(f" I want Thai soup, zebra.{TIMESTAMP}")

    def run_search(seed):
        rng, zeros = np.random.default_rng(seed), torch.zeros(4, len(whisper_tokenizer))
        rows = torch.tensor([whisper_tokenizer.encode(START)] * 4)
        for _ in range(10):
            expected = [copy.copy(processor)(row[None], zeros[:1]) for row in rows]
            assert torch.equal(processor(rows, zeros), torch.cat(expected))
            next_ids = torch.tensor(rng.choice(choices, (4, 1)))
            rows = torch.hstack([rows[rng.integers(4, size=4)], next_ids])

    with ThreadPoolExecutor(2) as executor:
        list(executor.map(run_search, range(4)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("extra_width", [-20, 0, 7])
def test_scores_keep_dtype_width_and_masks(torch, model, whisper_tokenizer, dtype, extra_width):
    processor, size = create_processor(model, whisper_tokenizer), len(whisper_tokenizer)
    input_ids = torch.tensor([[*whisper_tokenizer.encode(f"{START} i"), size + 3]])
    base_scores = torch.zeros(1, size + 7)
    base_scores[0, 0] = -math.inf
    base_scores[0, whisper_tokenizer.encode("z")] = 50  # so each width has the same best token
    expected = np.pad(processor(input_ids[:, :-1], base_scores[:, :size])[0].numpy(), (0, 7))
    scores = base_scores[:, : size + extra_width].to(getattr(torch, dtype))
    result = pickle.loads(pickle.dumps(processor))(input_ids, scores)
    assert result.dtype == scores.dtype
    assert result[0].tolist() == approx(expected[: size + extra_width], rel=0.01)
    assert scores[0, 1:].sum() == 50


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"do_sample": True, "top_k": 2}])
def test_generate_with_large_weight_follows_the_model(torch, train_with, gpt_tokenizer, options):
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    end_id = gpt_tokenizer.eos_token_id
    ids = {"bos_token_id": end_id, "eos_token_id": end_id, "pad_token_id": end_id}
    sizes = {"vocab_size": len(gpt_tokenizer), "n_embd": 8, "n_layer": 1, "n_head": 1}
    generator = GPT2LMHeadModel(GPT2Config(**sizes, **ids)).eval()
    model = train_with(["We want soup."] * 3, gpt_tokenizer)
    processors = [create_processor(model, gpt_tokenizer, 100)]
    options = {**options, "suppress_tokens": gpt_tokenizer.encode(TIMESTAMP)}
    for prompts in (["zebra", "We want food"], ["We"]):
        inputs = gpt_tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
        output = generator.generate(
            **inputs, logits_processor=processors, max_new_tokens=5, **options
        )
        texts = gpt_tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :][:, :4])
        assert [text.strip().lower() for text in texts] == ["we want soup."] * len(prompts)


def test_unsuitable_model_raises_error_with_training_command(train, train_with, whisper_tokenizer):
    other_tokenizer = build_tokenizer([END], "heron ferry")
    for model, cause in (
        (train(PLAIN), "has the tokenizer whitespace"),
        (train_with(["heron ferry"], other_tokenizer), "another tokenizer"),
        (train_with(PLAIN, whisper_tokenizer, smoothing="mle"), "not smoothed"),
    ):
        with pytest.raises(ngramd.InputError, match=f"{cause}.*ngramd train .* --tokenizer"):
            create_processor(model, whisper_tokenizer)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model", "model.ngram"),
        ("tokenizer", "openai/whisper-tiny"),
        ("lm_weight", math.nan),
        ("lm_weight", -1),
        ("eos_token_id", -1),
        ("prompt_length", 1.5),
    ],
)
def test_invalid_argument_raises_input_error(model, whisper_tokenizer, name, value):
    with pytest.raises(ngramd.InputError, match=f"{name} must"):
        create_processor(**{"model": model, "tokenizer": whisper_tokenizer, name: value})


def test_import_without_transformers_raises_error_that_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.delitem(sys.modules, "ngramd.transformers", raising=False)
    with pytest.raises(ImportError, match=r'pip install "ngramd\[transformers\]"'):
        importlib.import_module("ngramd.transformers")
