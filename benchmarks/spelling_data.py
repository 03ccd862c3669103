"""The data behind the default error model. Run as a program, it fits that model again:

python -m benchmarks.spelling_data MODEL PAIRS.jsonl CLEAN.txt service/ngramd/spelling/english.json
"""

import itertools
import json
import random
import sys
from importlib import resources
from pathlib import Path

import ngramd
from ngramd.io.text_files import read_lines
from ngramd.spelling.error_model import ErrorModel
from ngramd.training.error_model.train_errors import (
    Source,
    align_words,
    fit_error_model,
    write_error_model,
)

DATA_DIRECTORY = Path(__file__).with_name("data")
CLEAN_SENTENCE_COUNT = 2_500
MAX_LISTED_RARITY = 11.5  # of the words whose misspellings are taken from codespell, in nats
CREDIT = (
    "CC BY-SA 4.0. Fitted on the typos annotated in UD English-EWT (Stanford University and the UD "
    "annotators; CC BY-SA 4.0), on the dictionary of codespell (its contributors and Wikipedia's; "
    "CC BY-SA 3.0), and on model-labelled lists of homophones and phonetic spellings."
)


def read_sentence_pairs(path: Path) -> Source:
    """Return the aligned words of each record of the JSON Lines file `path`."""
    return [align_words(row["noisy"], row["correct"]) for row in map(json.loads, read_lines(path))]


def split_clean_sentences(path: Path) -> tuple[list[str], list[str]]:
    """Return a sample of the sentences of `path` to fit on, and all the others."""
    sentences = list(read_lines(path))
    random.Random(0).shuffle(sentences)
    return sentences[:CLEAN_SENTENCE_COUNT], sentences[CLEAN_SENTENCE_COUNT:]


def read_word_lists(model: ngramd.Model) -> list[Source]:
    """Return codespell's misspellings of `model`'s frequent words, and this project's lists."""
    dictionary = resources.files("codespell_lib").joinpath("data/dictionary.txt").read_text("utf-8")
    entries = [line.split(",")[0].split("->") for line in dictionary.splitlines()]
    log_probs = model.log_probabilities([word for _, word in entries], bos=False, eos=False)
    min_log_probs = [-MAX_LISTED_RARITY * len(text.split()) for _, text in entries]
    frequent = list(itertools.compress(entries, log_probs > min_log_probs))
    homophones, phonetic = (
        [line.split() for line in read_lines(DATA_DIRECTORY / name) if not line.startswith("#")]
        for name in ("homophones.txt", "phonetic_misspellings.txt")
    )
    word_lists = [
        [pair for pair in frequent if "".join(pair).replace("'", "").replace(" ", "").isalpha()],
        [pair for words in homophones for pair in itertools.permutations(words, 2)],
        [(typed, word) for word, *spellings in phonetic for typed in spellings],
    ]
    return [[align_words(*pair) for pair in pairs] for pairs in word_lists]


def fit_english_error_model(
    model: ngramd.Model, pairs: Source, clean_sentences: list[str]
) -> ErrorModel:
    """Return the error model of `pairs`, `clean_sentences` and the word lists."""
    clean = [align_words(sentence, sentence) for sentence in clean_sentences]
    error_model = fit_error_model([pairs, clean, *read_word_lists(model)], model._scorer)
    error_model.credit = CREDIT
    return error_model


def main() -> None:
    model_path, pairs_path, clean_path, output_path = map(Path, sys.argv[1:])
    pairs, clean_sentences = read_sentence_pairs(pairs_path), split_clean_sentences(clean_path)[0]
    write_error_model(
        fit_english_error_model(ngramd.load(model_path), pairs, clean_sentences), output_path
    )


if __name__ == "__main__":
    main()
