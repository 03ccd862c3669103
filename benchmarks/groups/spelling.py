"""The spelling corrector against symspellpy and Hunspell: accuracy on raw text, and speed."""

import copy
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import resources
from pathlib import Path
from statistics import median

import numpy as np

import ngramd
from benchmarks.baselines.spell_checkers import (
    PROSE_WORD,
    EditFinder,
    HunspellChecker,
    SymSpellChecker,
    WordPolicy,
    count_all_outcomes,
    list_word_settings,
    select_best_setting,
)
from benchmarks.interleaved_timing import (
    call_for_each,
    measure_rate,
    measure_seconds,
    run_interleaved,
    split_into_shards,
)
from benchmarks.processes import pin_to_cores
from benchmarks.report import NGRAMD, Row, compare_rates
from benchmarks.servers import measure_latency_ms, serve_ngramd
from benchmarks.spelling_scores import Edit, Sentence, add_noun_typos, read_web_text
from benchmarks.workspace import MODEL, Workspace
from ngramd.io.text_files import expand_paths, read_lines
from ngramd.spelling.error_model import load_default_error_model

REPOSITORY = Path(__file__).parents[2]
WEB_TEXT_NAME = "ewt-train-raw.jsonl.xz"
FITTED_BOOK = "the-call-of-the-wild.txt"  # spelling_data.py fits on it
MIN_RECALL_PERCENTS = {"books": 55, "speeches": 50}
TEXT_LENGTH, WORD_LENGTH = 10_000, 1_000  # in characters; each is compared with ten times as many


def measure_spelling(workspace: Workspace) -> Iterator[Row]:
    """Yield the accuracy and the speed on text that nothing was fitted or chosen on."""
    web_path = workspace.require_option("spelling") / WEB_TEXT_NAME
    sentences = read_web_text(web_path, is_test=True)
    symspell, hunspell = SymSpellChecker(), HunspellChecker(workspace.hunspell)
    options = "--prose", "--tokenizer", "words", "--case", "lower"  # those of `make run`
    workspace.train_model("speeches", *options, corpus=workspace.require_option("speeches"))
    books = ngramd.load(workspace.get_file(MODEL))
    yield Row("Web text: words", "", sum(len(x.text.split()) for x in sentences))
    yield Row("Web text: typos", "", count_all_outcomes(lambda _: [], sentences)["typos"])

    for name, model in {"books": books, "speeches": workspace.load_model("speeches")}.items():
        find_edits = partial(_find_edits, model, {})
        recall, precision, non_words = _measure_web_text(name, find_edits, sentences, hunspell)
        yield recall.require_above(MIN_RECALL_PERCENTS[name])
        yield precision.require_above(88)
        yield non_words.require_above(80)
        yield from _measure_clean_text(name, model, workspace)

    symspell_settings = list_word_settings(symspell.suggest_word) | {
        f"lookup_compound, distance at most {x}": partial(symspell.find_sentence_edits, x)
        for x in (1, 2)
    }
    peers = {"symspellpy": symspell_settings, "Hunspell": list_word_settings(hunspell.suggest_word)}
    fitting_sentences = read_web_text(web_path, is_test=False)[::2]
    for name, settings in peers.items():
        best = select_best_setting(settings, fitting_sentences)
        yield from _measure_web_text(f"{name} ({best})", settings[best], sentences, hunspell)

    yield from _measure_german(workspace)
    yield from _rank_unknown_words(books)
    with pin_to_cores(workspace.cores[:1]):
        yield from _compare_speed(workspace, books, sentences, symspell, hunspell)
        yield from _measure_time_growth(workspace, books)
    with serve_ngramd(workspace, 1) as server, server.connect() as connection:
        latency_ms = measure_latency_ms(
            connection, "/v1/correct", {"text": "He recieved teh leter."}
        )
    yield Row("First correction on a ready server", "ms", latency_ms).require_below(1_000)


def _find_edits(model: ngramd.Model, options: dict[str, object], text: str) -> list[Edit]:
    return [Edit(x.start, x.end, x.replacement) for x in model.correct(text, **options).corrections]


def _make_percent_row(name: str, count: int, total: int, decimals: int = 1) -> Row:
    return Row(name, "%", 100 * count / max(total, 1), decimals=decimals)


def _measure_web_text(
    name: str, find_edits: EditFinder, sentences: Sequence[Sentence], hunspell: HunspellChecker
) -> list[Row]:
    """Return the recall, the precision, and the recall of the typos that `hunspell` rejects."""

    def select_non_words(sentence: Sentence) -> Sentence:
        words = {typo: sentence.text[typo.start : typo.end] for typo in sentence.typos}
        typos = [x for x, word in words.items() if word.isalpha() and not hunspell.check_word(word)]
        return sentence._replace(typos=typos)

    edits = {sentence.text: find_edits(sentence.text) for sentence in sentences}
    counts = count_all_outcomes(edits.__getitem__, sentences)
    non_words = count_all_outcomes(edits.__getitem__, map(select_non_words, sentences))
    return [
        _make_percent_row(f"{name}: typos fixed", counts["fixed"], counts["typos"]),
        _make_percent_row(f"{name}: precision", counts["fixed"], counts["fixed"] + counts["wrong"]),
        _make_percent_row(f"{name}: non-words fixed", non_words["fixed"], non_words["typos"]),
    ]


def _measure_clean_text(name: str, model: ngramd.Model, workspace: Workspace) -> Iterator[Row]:
    """Yield the changes that `model` makes to the manual and to raw books, a file at a time."""
    manual = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
    books = [x for x in expand_paths([workspace.require_option("prose")]) if x.name != FITTED_BOOK]
    its_count = changed_its_count = 0
    for subject, paths, markup in [
        ("the manual as Markdown", manual, "markdown"),
        ("the manual as plain text", manual, "text"),
        ("raw books", books, "text"),
    ]:
        texts = [path.read_text("utf-8") for path in paths]
        results = model.correct(texts, markup=markup).results
        originals = [x.original.lower() for result in results for x in result.corrections]
        words = [word.lower() for text in texts for word in PROSE_WORD.findall(text)]
        rate = 1_000 * len(originals) / len(words)
        yield Row(
            f"{name}: changes to {subject}", "per 1,000 words", rate, decimals=2
        ).require_below(1)
        its_count += words.count("its")
        changed_its_count += originals.count("its")
    yield Row(f'{name}: right "its" changed, of {its_count}', "", changed_its_count).require_below(
        0
    )


def _measure_german(workspace: Workspace) -> Iterator[Row]:
    """Yield the share of synthetic typos in nouns that are fixed, and of right words changed."""
    directory = workspace.require_option("spelling")
    workspace.train_model(
        "german", "--tokenizer", "words", corpus=directory / "german-train.txt.xz"
    )
    options = {"dictionaries": [workspace.hunspell / "de_DE.dic"]}
    find_edits = partial(_find_edits, workspace.load_model("german"), options)
    lines = list(read_lines(directory / "german-dev.txt.xz"))
    noisy = count_all_outcomes(find_edits, add_noun_typos(lines))
    clean = count_all_outcomes(find_edits, (Sentence("", line, []) for line in lines))
    name = f"German: typos in nouns fixed, of {noisy['typos']}"
    yield _make_percent_row(name, noisy["fixed"], noisy["typos"]).require_above(70)
    name = "German: right words changed"
    yield _make_percent_row(name, clean["wrong"], clean["words"], 2).require_below(0.3)


def _rank_unknown_words(model: ngramd.Model) -> Iterator[Row]:
    """Yield how often `rank` prefers each word of codespell's pairs, if `model` has neither."""
    dictionary = resources.files("codespell_lib").joinpath("data/dictionary.txt").read_text("utf-8")
    pairs = re.findall(r"^([a-z]+)->([a-z]+)$", dictionary, re.MULTILINE)
    lists = [{"candidates": pair} for pair in pairs if not any(word in model for word in pair)]
    rankings = [result.ranking for result in model.rank_batch(lists).results]
    winners = Counter(first.index for first, second in rankings if first.total > second.total)
    yield Row("Pairs of unknown words", "", len(lists))
    yield _make_percent_row("The right spelling ranks first", winners[1], len(lists))
    yield _make_percent_row("The misspelling ranks first", winners[0], len(lists))


def _make_cold_corrector(model: ngramd.Model) -> partial[object]:
    """Return `model.correct` with its index built, and with empty caches."""
    error_model = copy.copy(load_default_error_model())  # to which the caches belong
    model.warm_up_spelling(error_model)
    return partial(model.correct, error_model=error_model)


def _compare_speed(
    workspace: Workspace,
    model: ngramd.Model,
    sentences: Sequence[Sentence],
    symspell: SymSpellChecker,
    hunspell: HunspellChecker,
) -> Iterator[Row]:
    """Yield the throughput from cold caches, with one of `sentences` per call, and the latency."""
    policy = WordPolicy(max_distance=2, min_length=2, capitals="first")
    baselines = {
        "symspellpy `lookup_compound`": symspell.correct_sentence,
        "symspellpy `lookup` of each word": partial(policy.find_edits, symspell.suggest_word),
        "Hunspell `suggest`": partial(policy.find_edits, hunspell.suggest_word),
    }
    all_texts, noisy_texts = [x.text for x in sentences], [x.text for x in sentences if x.typos]
    for subject, texts in {"raw text": all_texts, "sentences with typos": noisy_texts}.items():
        shards = split_into_shards(texts, workspace.rounds)
        sizes = [sum(len(text.split()) for text in shard) for shard in shards]
        implementations = {
            name: partial(measure_rate, partial(call_for_each, correct), shards, sizes)
            for name, correct in baselines.items()
        }
        implementations[NGRAMD] = partial(_measure_cold_rate, model, shards, sizes)
        rates = run_interleaved(implementations, workspace.rounds)
        for name in baselines:
            compared = {NGRAMD: rates[NGRAMD], name: rates[name]}
            row = compare_rates(f"Correcting {subject}, cold caches", "words/s", compared)
            yield row.require_speedup(2 if "lookup_compound" in name else None)
    correct = _make_cold_corrector(model)
    latencies_ms = [1e3 * measure_seconds(correct, text) for text in all_texts]
    yield Row("One sentence, mean", "ms", float(np.mean(latencies_ms))).require_below(2)
    yield Row("One sentence, 99th percentile", "ms", float(np.percentile(latencies_ms, 99)))


def _measure_cold_rate(
    model: ngramd.Model, shards: Sequence[Sequence[str]], sizes: Sequence[int], index: int
) -> float:
    return measure_rate(partial(call_for_each, _make_cold_corrector(model)), shards, sizes, index)


def _measure_time_growth(workspace: Workspace, model: ngramd.Model) -> Iterator[Row]:
    text = ". ".join(workspace.sentences)
    sources = {"text": (text, TEXT_LENGTH), "word": (re.sub("[^a-z]", "", text), WORD_LENGTH)}
    for kind, (source, length) in sources.items():
        for size in (length, 10 * length):
            durations = [
                measure_seconds(_make_cold_corrector(model), source[:size]) for _ in range(3)
            ]
            yield Row(f"A {kind} of {size:,} characters", "ms", 1e3 * median(durations))
