"""The data behind the default error model and the corrector's network, which this fits again:

python -m benchmarks.spelling_data DATA BOOKS_MODEL SOTU.txt HUNSPELL_DIRECTORY

DATA has the directories `spelling`, `books` and `berp`. The test documents of the web text,
german-dev and all raw books but FITTED_BOOK are not read.
"""

import ast
import itertools
import random
import re
import string
import sys
import sysconfig
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import ngramd
from benchmarks.spelling_network import Sample, collect_sample, fit_network, write_network
from benchmarks.spelling_noise import Writer, add_terms, add_typos
from benchmarks.spelling_scores import GERMAN_LETTERS, Edit, Sentence, read_web_text
from ngramd.io.text_files import read_lines
from ngramd.schema.spelling import CorrectRequest
from ngramd.spelling.chunks import list_words
from ngramd.spelling.corrector import Corrector
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.dictionary_selection import load_dictionary, load_english_dictionary
from ngramd.spelling.error_model import FORMAT_VERSION, ErrorModel
from ngramd.spelling.network import NETWORK_FILE_NAME
from ngramd.spelling.word_trie import normalize_word
from ngramd.training.error_model.alignment import AlignedText, AlignedWord, align_texts
from ngramd.training.error_model.edit_costs import PAIR_PRIOR_COUNT
from ngramd.training.error_model.train_errors import Source, estimate_error_model, write_error_model

DATA_DIRECTORY = Path(__file__).with_name("data")
PACKAGE_DIRECTORY = Path(__file__).parents[1] / "service/ngramd/spelling"
FITTED_BOOK = "the-call-of-the-wild.txt"
FOLD_COUNT = 5
MAX_LISTED_RARITY = 13.5  # of the words whose misspellings are taken from codespell, in nats
# The share of words that are misspelled in a synthetic text, whether by ear, and the text's weight.
# They are drawn uniformly, and the weights bring the mean rate near that of real text.
NOISE_LEVELS = [
    (0.0, False, 2.0),
    (0.0, False, 2.0),
    (0.01, False, 1.5),
    (0.05, False, 0.3),
    (0.08, True, 0.2),
    (0.2, True, 0.15),
]
PASSAGE_LENGTHS = [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 4, 12]  # in sentences
CREDIT = (
    "CC BY-SA 4.0. Fitted on the typos annotated in UD English-EWT (Stanford University and the UD "
    "annotators; CC BY-SA 4.0), on the dictionary of codespell (its contributors and Wikipedia's; "
    "CC BY-SA 3.0), and on model-labelled lists of homophones and phonetic spellings."
)
NETWORK_CREDIT = "CC BY-SA 4.0. docs/spelling.md lists the sources that it was fitted on."


class Passage(NamedTuple):
    text: AlignedText
    fold: int
    weight: float


class Setup(NamedTuple):
    """A model and a dictionary, and the passages by source that are corrected with them."""

    name: str
    model: ngramd.Model
    dictionary: Dictionary | None
    passages: dict[str, list[Passage]]
    has_rules: bool = True  # if false, only the built-in edits are known, as in another language


def get_fold(name: str) -> int:
    """Return the fold of the document or word `name`."""
    return zlib.crc32(name.encode()) % FOLD_COUNT


def label_text(text: str, typos: Sequence[Edit]) -> AlignedText:
    """Return `text` with its misspelled words, from the annotations `typos`."""
    words = []
    for typo in typos:
        typed = normalize_word(text[typo.start : typo.end])
        word = AlignedWord(typo.start, typo.end, typed, typo.text and normalize_word(typo.text))
        previous = words[-1] if words else None
        if (
            previous
            and previous.intended is word.intended is None
            and previous.end + 1 == word.start
        ):
            # The treebank marks both halves of a split word, and gives no correction.
            typed = f"{previous.typed} {typed}"
            intended = previous.typed + word.typed if typed.replace(" ", "", 1).isalpha() else None
            word = AlignedWord(words.pop().start, word.end, typed, intended)
        words.append(word)
    return AlignedText(text, words)


def read_word_lists() -> list[list[tuple[str, str]]]:
    """Return (typed, intended) pairs: codespell's for frequent words, and this project's lists."""
    dictionary = resources.files("codespell_lib").joinpath("data/dictionary.txt").read_text("utf-8")
    entries = [line.split(",")[0].split("->") for line in dictionary.splitlines()]
    english = load_english_dictionary()
    frequent = [
        (typed, intended)
        for typed, intended in entries
        if (typed + intended).replace("'", "").replace(" ", "").isalpha()
        and all(
            entry.log_frequency > -MAX_LISTED_RARITY
            for entry in english.find_entries(intended.lower().split())
        )
    ]
    homophones, phonetic = (
        [line.split() for line in read_lines(DATA_DIRECTORY / name) if not line.startswith("#")]
        for name in ("homophones.txt", "phonetic_misspellings.txt")
    )
    return [
        frequent,
        [pair for words in homophones for pair in itertools.permutations(words, 2)],
        [(typed, word) for word, *spellings in phonetic for typed in spellings],
    ]


def fit_english_error_model(
    sentences: Sequence[Sentence], word_lists: list[list[tuple[str, str]]], heldout_fold: int = -1
) -> ErrorModel:
    """Return the error model of `sentences` and `word_lists`, without `heldout_fold`."""
    texts = []
    for sentence in sentences:
        if get_fold(sentence.document) != heldout_fold:
            errors = {word.start: word for word in label_text(sentence.text, sentence.typos).words}
            words = align_texts(sentence.text, sentence.text).words
            words = [errors.get(word.start, word) for word in words]
            texts.append(AlignedText(sentence.text, list(filter(_has_only_letters, words))))
    misspellings, homophones, phonetic = word_lists
    sources: list[Source] = [
        texts,
        [align_texts(*pair) for pair in misspellings if get_fold(pair[0]) != heldout_fold],
        [align_texts(*pair) for pair in homophones],
        [align_texts(*pair) for pair in phonetic if get_fold(pair[1]) != heldout_fold],
    ]
    costs = estimate_error_model(sources)
    return ErrorModel(FORMAT_VERSION, {}, costs.rules, costs.word_pairs, CREDIT)


def _has_only_letters(word: AlignedWord) -> bool:
    return (word.typed + (word.intended or "")).replace("'", "").replace(" ", "").isalpha()


def read_technical_prose() -> list[str]:
    """Return the paragraphs of Python's reference manual and of its library's docstrings."""
    texts = list(topics.values())
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                texts.append(ast.get_docstring(node) or "")
    paragraphs = (" ".join(part.split()) for text in texts for part in text.split("\n\n"))
    return list(dict.fromkeys(x for x in paragraphs if x[:1].isupper() and x.endswith(".")))


def list_terms() -> list[str]:
    """Return identifiers and names in Python's library that are in no English dictionary."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = "".join(path.read_text("utf-8") for path in paths)
    terms = sorted(set(re.findall(r"\b[A-Za-z][a-z]{3,9}\b", source)))
    entries = load_english_dictionary().find_entries([term.lower() for term in terms])
    terms = [term for term, entry in zip(terms, entries, strict=True) if not entry.is_word]
    return terms + [term.capitalize() for term in terms[::2]]


def mark_unannotated_typos(sentence: Sentence, known_typos: set[str]) -> Sentence:
    """Return `sentence` with the `known_typos` that it does not annotate, as unlabelled words."""
    typos = list(sentence.typos)
    for word in align_texts(sentence.text, sentence.text).words:
        is_annotated = any(x.start < word.end and word.start < x.end for x in sentence.typos)
        if word.typed in known_typos and not is_annotated:
            is_word = load_english_dictionary().find_entry(word.typed).is_word
            typos += [] if is_word else [Edit(word.start, word.end, None)]
    return sentence._replace(typos=sorted(typos, key=lambda typo: typo.start))


def estimate_confusions(sentences: Sequence[Sentence]) -> dict[str, dict[str, float]]:
    """Return by word the probability of each real word that `sentences` repeatedly have for it."""
    word_counts = Counter(normalize_word(x) for s in sentences for x in list_words(s.text))
    errors = (word for x in sentences for word in label_text(x.text, x.typos).words)
    pair_counts = Counter((word.typed, word.intended) for word in errors if word.intended)
    confusions = defaultdict(dict)
    for (typed, intended), count in pair_counts.items():
        is_single_word = " " not in typed + intended
        if count > 1 and is_single_word and load_english_dictionary().find_entry(typed).is_word:
            confusions[intended][typed] = count / (count + word_counts[intended] + PAIR_PRIOR_COUNT)
    return confusions


def join_sentences(sentences: Iterable[Sentence], rng: random.Random) -> Iterator[Sentence]:
    """Yield `sentences` joined into passages of random lengths, each within one document."""
    for document, group in itertools.groupby(sentences, lambda sentence: sentence.document):
        while parts := list(itertools.islice(group, rng.choice(PASSAGE_LENGTHS))):
            text, typos = "", []
            for part in parts:
                typos += [Edit(len(text) + x.start, len(text) + x.end, x.text) for x in part.typos]
                text += part.text + (" " if part.text.endswith((".", "!", "?")) else "\n")
            yield Sentence(document, text.rstrip(), typos)


def sample_passages(
    lines: Sequence[str], word_count: int, writer: Writer, rng: random.Random, weight: float = 1.0
) -> list[Passage]:
    """Return passages of `lines` with synthetic typos, until they have `word_count` words."""
    passages = []
    while word_count > 0:
        start = rng.randrange(len(lines))
        text = "\n".join(lines[start : start + rng.choice(PASSAGE_LENGTHS)]).replace(".\n", ". ")
        rate, by_ear, level_weight = rng.choice(NOISE_LEVELS)
        labelled = label_text(*add_typos(add_terms(text, writer, rng), writer, rate, by_ear, rng))
        passages.append(Passage(labelled, start * FOLD_COUNT // len(lines), weight * level_weight))
        word_count -= len(text.split())
    return passages


def list_setups(
    data: Path, books: ngramd.Model, sotu_path: Path, hunspell: Path, directory: Path
) -> Iterator[Setup]:
    """Yield models of different size, domain and language, which are trained in `directory`."""
    rng, counter = random.Random(0), itertools.count()
    misspellings, homophones = defaultdict(list), defaultdict(list)
    for pairs, table in zip(
        read_word_lists(), [misspellings, homophones, misspellings], strict=True
    ):
        for typed, intended in pairs:
            table[intended].append(typed)
    known_typos = {typed for words in misspellings.values() for typed in words}
    terms = [term for term in list_terms() if term.lower() not in known_typos]
    web = read_web_text(data / "spelling/ewt-train-raw.jsonl.xz", is_test=False)
    english_writer = Writer(
        string.ascii_lowercase, misspellings, homophones, terms, confusions=estimate_confusions(web)
    )
    german_writer = Writer(GERMAN_LETTERS, {}, {}, terms, capitalizes_nouns=True)

    web = [mark_unannotated_typos(sentence, known_typos) for sentence in web]
    novels = list(read_lines(data / "books/heldout.txt.xz"))
    queries = list(read_lines(data / "berp/transcripts.txt"))
    technical = read_technical_prose()
    german = list(read_lines(data / "spelling/german-train.txt.xz"))
    clean_web = [sentence.text for sentence in web if not sentence.typos]
    english_texts = {
        "noisy web": clean_web,
        "technical": technical[::2],
        "novel": (data / "books/raw" / FITTED_BOOK).read_text("utf-8").split("\n\n"),
        "novel lines": list(filter(None, read_lines(data / "books/raw" / FITTED_BOOK))),
        "queries": queries[::2],
    }

    def train_model(corpus: Path | list[str], **options: object) -> ngramd.Model:
        return ngramd.train(corpus, directory / f"{next(counter)}.ngram", **options)

    def sample_english(web_weight: float, word_count: int, **more: list[str]) -> dict[str, list]:
        passages = {
            name: sample_passages(lines, word_count, english_writer, rng, 0.5)
            for name, lines in (english_texts | more).items()
        }
        passages["noisy web"] += sample_passages(
            clean_web, 2 * word_count, english_writer, rng, 0.5
        )
        passages["foreign"] = sample_passages(german, word_count // 20, english_writer, rng, 0.3)
        passages["foreign"] = [x for x in passages["foreign"] if not x.text.words]
        passages["web"] = [
            Passage(label_text(x.text, x.typos), get_fold(x.document), web_weight)
            for x in join_sentences(web, rng)
        ]
        return passages

    english, prose = load_english_dictionary(), {"prose": True, "tokenizer": "words"}
    speeches = list(filter(None, read_lines(sotu_path)))[-3_000:]
    yield Setup("books", books, english, sample_english(3.0, 30_000, own=novels, other=speeches))
    sotu = train_model(sotu_path, **prose, case="lower")
    yield Setup("speeches", sotu, english, sample_english(3.0, 30_000))
    model = train_model(technical[1::2], prose=True, tokenizer="words+punctuation", order=3)
    yield Setup("technical", model, english, sample_english(1.2, 15_000))
    model = train_model(queries[1::2], order=3, smoothing="witten-bell")
    yield Setup("queries", model, english, sample_english(0.8, 10_000))
    model = train_model(sotu_path, **prose, order=3, prune=[0, 1])
    american = load_dictionary(hunspell / "en_US.dic")
    yield Setup("no frequencies", model, american, sample_english(0.8, 10_000), has_rules=False)
    model = train_model(novels[::2], order=4)
    yield Setup("no dictionary", model, None, sample_english(0.8, 10_000, own=novels[1::2]))
    yield Setup("no rules", books, english, sample_english(0.6, 8_000), has_rules=False)

    german_dictionary = load_dictionary(hunspell / "de_DE.dic")
    for remainder, (dictionary, options) in enumerate(
        [
            (german_dictionary, {"tokenizer": "words"}),
            (german_dictionary, {"tokenizer": "words", "case": "lower", "order": 3}),
            (german_dictionary, {}),
            (None, {"tokenizer": "words+punctuation"}),
        ]
    ):
        training = [line for index, line in enumerate(german) if index % 5 != remainder]
        passages = {
            "german": sample_passages(german[remainder::5], 40_000, german_writer, rng, 2.0)
        }
        yield Setup(f"german {remainder}", train_model(training, **options), dictionary, passages)

    # Models of a few sentences, as of a menu or of commands, for text that repeats them or not.
    for index in range(16):
        lines, writer = (german, german_writer) if index % 4 == 3 else (clean_web, english_writer)
        own = rng.sample([x for x in lines if 25 < len(x) < 80], rng.choice([5, 20, 100]))
        smoothing = rng.choice(["witten-bell", "kneser-ney"])
        model = train_model(own * rng.choice([1, 20]), **prose, order=3, smoothing=smoothing)
        passages = {
            "own": sample_passages(own, 5_000, writer, rng, 2.0),
            "other": sample_passages(lines, 3_000, writer, rng),
        }
        dictionary = english if lines is clean_web else german_dictionary
        dictionary = None if index // 4 == 1 else dictionary
        yield Setup("tiny", model, dictionary, passages, index % 5 > 0)


def collect_samples(
    setup: Setup, fold_models: Sequence[ErrorModel]
) -> Iterator[tuple[str, Sample]]:
    """Yield the name and the sample of each source of `setup`.

    A passage is corrected with the error model that was fitted without its fold.
    """
    if not setup.has_rules:
        fold_models = [ErrorModel(FORMAT_VERSION, {}, {}, {})] * FOLD_COUNT
    request = CorrectRequest(text="")
    correctors = [Corrector(setup.model._scorer, request, x, setup.dictionary) for x in fold_models]
    for source, passages in setup.passages.items():
        if passages:
            yield source, collect_sample(correctors, passages)


def main() -> None:
    data, books_path, sotu_path, hunspell = map(Path, sys.argv[1:])
    web = read_web_text(data / "spelling/ewt-train-raw.jsonl.xz", is_test=False)
    word_lists = read_word_lists()
    write_error_model(fit_english_error_model(web, word_lists), PACKAGE_DIRECTORY / "english.json")
    fold_models = [fit_english_error_model(web, word_lists, fold) for fold in range(FOLD_COUNT)]
    with tempfile.TemporaryDirectory() as directory:
        setups = list_setups(data, ngramd.load(books_path), sotu_path, hunspell, Path(directory))
        samples = [x for setup in setups for _, x in collect_samples(setup, fold_models)]
    write_network(fit_network(samples, NETWORK_CREDIT), PACKAGE_DIRECTORY / NETWORK_FILE_NAME)


if __name__ == "__main__":
    main()
