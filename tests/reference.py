"""Plain reference implementations of the kernels, written from the textbook definitions."""

import math
from collections import Counter, defaultdict

import numpy as np
from hypothesis import strategies as st

import ngramd

WORDS = ["a", "b", "c", "d", "é", "a-word-longer-than-a-slot", "a-word-longer-than-a-slot!"]
sentences = st.lists(st.sampled_from(WORDS), min_size=1, max_size=8)
corpora = st.lists(sentences, min_size=1, max_size=25)


def join_sentences(corpus):
    return [" ".join(sentence) for sentence in corpus]


@st.composite
def arpa_models(draw):
    """Draw an order and {n-gram: (log10 probability, backoff)}, with n-grams missing at random."""
    order = draw(st.integers(1, 5))
    values = st.tuples(st.integers(-400, -1), st.sampled_from([0, 0, -7, -30, -110, 20]))
    ngrams = {(word,) for word in [*WORDS, "<unk>", "<s>", "</s>"]}
    for sentence in draw(corpora):
        tokens = ["<s>", *sentence, "</s>"]
        ngrams |= {gram for gram in extract_ngrams(tokens, order) if draw(st.integers(0, 3))}
    entries = {gram: draw(values) for gram in sorted(ngrams)}
    return order, {g: (p / 100, b / 100 * (len(g) < order)) for g, (p, b) in entries.items()}


def extract_ngrams(tokens, order):
    ends = range(1, len(tokens) + 1)
    return [tuple(tokens[end - n : end]) for end in ends for n in range(1, min(order, end) + 1)]


def count_ngrams(corpus, order):
    return Counter(g for s in corpus for g in extract_ngrams(["<s>", *s, "</s>"], order))


def write_arpa(path, order, entries):
    text = ["\\data\\"]
    text += [f"ngram {n}={sum(len(g) == n for g in entries)}" for n in range(1, order + 1)]
    for n in range(1, order + 1):
        text.append(f"\n\\{n}-grams:")
        text += [f"{p}\t{' '.join(g)}\t{b}" for g, (p, b) in entries.items() if len(g) == n]
    path.write_text("\n".join([*text, "\n\\end\\\n"]), encoding="utf-8")
    return path


def read_arpa_entries(model, directory):
    """Return the entries of `model`, read from its ARPA export in `directory`."""
    ngramd.convert(model.stored.file.path, directory / "entries.arpa")
    rows = (directory / "entries.arpa").read_text(encoding="utf-8").split("\n")
    fields = [[*row.split("\t"), 0] for row in rows if "\t" in row]
    return {tuple(f[1].split(" ")): (float(f[0]), float(f[2])) for f in fields}


def compute_backoff_score(entries, context, word):
    """Return log10 P(`word` | `context`) under `entries`, and the order of the matching n-gram."""
    if (*context, word) in entries:
        return entries[*context, word][0], len(context) + 1
    log10_prob, order = compute_backoff_score(entries, context[1:], word)
    return entries.get(context, (0, 0))[1] + log10_prob, order


def build_kneser_ney(corpus, order):
    """Return the function P(word, context) of modified Kneser-Ney of `order` on `corpus`."""
    counts = count_ngrams(corpus, order)
    continuation_counts = Counter(gram[1:] for gram in counts if len(gram) > 1)
    adjusted = {g: continuation_counts[g] or count for g, count in counts.items() if g != ("<s>",)}
    successors = defaultdict(dict)
    for gram, count in adjusted.items():
        successors[gram[:-1]][gram[-1]] = count

    def compute_discounts(length):
        n = Counter(count for gram, count in adjusted.items() if len(gram) == length)
        if n[1] and n[2] and n[3]:
            y = n[1] / (n[1] + 2 * n[2])
            values = [r - (r + 1) * y * n[r + 1] / n[r] for r in (1, 2, 3)]
            if min(values) > 1e-9:
                return [0, *values]
        return [0, 0.5, 1, 1.5]

    def compute_probability(word, context):
        lower = compute_probability(word, context[1:]) if context else 1 / (len(successors[()]) + 1)
        if context not in successors:
            return lower
        successor_counts, d = successors[context], compute_discounts(len(context) + 1)
        discounted_mass, count = (
            sum(d[min(c, 3)] for c in successor_counts.values()),
            successor_counts.get(word, 0),
        )
        return (count - d[min(count, 3)] + discounted_mass * lower) / sum(successor_counts.values())

    return compute_probability


def compute_next_probabilities(model, context, bos=True):
    """Return the probability after `context` of each token of `model` except `<s>`."""
    tokens = [token for token in model.vocabulary() if token != "<s>"]
    log_probs = model.log_probabilities(tokens, context=context, bos=bos, verbatim=True)
    return dict(zip(tokens, np.exp(log_probs).tolist(), strict=True))


def sum_next_probabilities(model, context, bos=True):
    return math.fsum(compute_next_probabilities(model, context, bos).values())


def generate_zipf_lines(count, words, seed):
    rng = np.random.default_rng(seed)
    ids = (words ** rng.random((count, 12))).astype(int)
    return [" ".join(f"w{i}" for i in row[: 3 + n % 10]) for n, row in enumerate(ids.tolist())]


def passes_chi_squared_test(counts, weights):
    """Return whether `counts` fit `weights`, with chi-squared within 4.5 standard deviations."""
    if not all(weights.get(token) for token in counts):
        return False
    scale = sum(counts.values()) / sum(weights.values())
    cells = [[0, 0.0]]  # rare tokens are pooled with tokens of similar weight
    for token in sorted(weights, key=weights.get, reverse=True):
        if cells[-1][1] >= 50:
            cells.append([0, 0.0])
        cells[-1][0] += counts[token]
        cells[-1][1] += weights[token] * scale
    statistic = sum((observed - expected) ** 2 / max(expected, 5) for observed, expected in cells)
    return statistic < len(cells) + 4.5 * math.sqrt(2 * len(cells))


def compute_edit_distance(left, right):
    row = list(range(len(right) + 1))
    for i, word in enumerate(left, 1):
        previous_row, row = row, [i]
        for j, other in enumerate(right):
            row.append(min(previous_row[j] + (word != other), previous_row[j + 1] + 1, row[j] + 1))
    return row[-1]
