"""Arcs of only punctuation that the model skips, rewritten so that a path scores as its text does.

Encoded alone, such an arc would be an unknown word, as a whole text of punctuation is. It becomes
empty instead, and if it ends a sentence, a full stop is added to the nearest arc with a token. That
arc is copied, once for each kind of gap around it, and the paths still map one to one.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ngramd.common.arrays import Int64Array
from ngramd.decoding.graph import flag_outer_arcs, split_nodes
from ngramd.decoding.inputs import LatticeColumns
from ngramd.schema.requests import RankOptions
from ngramd.scoring.scorer import Scorer
from ngramd.tokenization.boundaries import OOV, SKIPPED, TOKENS, WORDS
from ngramd.tokenization.ignored_tokens import remove_ignored_tokens

BLANK, PUNCTUATION, TERMINATOR, TEXT = range(4)  # the classes of arcs
# What a path has had: only blanks; punctuation; a terminator; then, after an arc of words, no
# terminator; none yet, but one must follow; one; or its last punctuation as its only token.
START, LEADING, LEADING_STOP, OPEN, AWAITING_STOP, STOPPED, UNKNOWN, END = range(8)
FINAL_PHASES = (START, OPEN, STOPPED, UNKNOWN)


class _Rule(NamedTuple):
    """An arc of `arc_class` leads from phase `source` to `target`, with its text in `template`."""

    source: int
    arc_class: int
    target: int
    template: str = "{text}"


_SKIPPED = "{gap}"
_RULES = [
    *(_Rule(phase, BLANK, phase) for phase in range(END)),
    *(
        _Rule(source, PUNCTUATION, LEADING if source == START else source, _SKIPPED)
        for source in range(UNKNOWN)
    ),
    *(_Rule(source, TERMINATOR, LEADING_STOP, _SKIPPED) for source in range(OPEN)),
    *(_Rule(source, TERMINATOR, STOPPED, _SKIPPED) for source in (AWAITING_STOP, STOPPED)),
    *(_Rule(source, kind, UNKNOWN) for source in range(OPEN) for kind in (PUNCTUATION, TERMINATOR)),
    *(
        _Rule(source, TEXT, target, ". " * (source == LEADING_STOP) + "{text}" + suffix)
        for source in (START, LEADING, LEADING_STOP, OPEN, STOPPED)
        for target, suffix in ((OPEN, ""), (AWAITING_STOP, " ."))
    ),
]


class _Punctuation(NamedTuple):
    arc_class: int
    skipped_count: int
    gap: str  # the space that a model of characters still scores, or ""


class RewrittenArcs(NamedTuple):
    """Columns whose arcs are copies of a request's."""

    columns: LatticeColumns
    original_arcs: Int64Array
    skipped_counts: Int64Array  # to add to those of the arcs' encodings


def rewrite_punctuation_arcs(
    scorer: Scorer, columns: LatticeColumns, options: RankOptions
) -> RewrittenArcs | None:
    """Return `columns` without arcs of only skipped punctuation, or None if it has none."""
    texts = columns.texts
    if not (punctuation := _find_punctuation(scorer, texts, options)):
        return None
    visible_texts = remove_ignored_tokens(texts, options.ignore_tokens, options.verbatim)
    classes = [
        punctuation[text].arc_class if text in punctuation else TEXT if visible.strip() else BLANK
        for text, visible in zip(texts, visible_texts, strict=True)
    ]
    graph = columns.graph
    sources, rule_classes, targets, _ = map(np.array, zip(*_RULES, strict=True))
    arcs, rules = np.nonzero(np.array(classes)[graph.input_arcs, None] == rule_classes)
    enters_end = flag_outer_arcs(graph, len(texts))[1][graph.input_arcs[arcs]]
    arc_targets = np.where(enters_end & np.isin(targets[rules], FINAL_PHASES), END, targets[rules])
    copies, retained = split_nodes(graph, END + 1, arcs, sources[rules], arc_targets)
    original_arcs = graph.input_arcs[arcs[retained]]
    new_texts, skipped_counts = [], []
    for arc, rule in zip(original_arcs.tolist(), rules[retained].tolist(), strict=True):
        template = _RULES[rule].template
        if template == _SKIPPED:
            new_texts.append(punctuation[texts[arc]].gap)
            skipped_counts.append(punctuation[texts[arc]].skipped_count)
        else:
            new_texts.append(template.format(text=texts[arc]))
            skipped_counts.append(-template.count("."))
    scores = columns.candidates.scores
    rewritten = columns._replace(
        graph=copies,
        candidates=replace(
            columns.candidates, scores=scores[original_arcs] if len(scores) else scores
        ),
        texts=new_texts,
        arc_bounds=copies.outgoing_bounds[copies.node_bounds].tolist(),
    )
    return RewrittenArcs(rewritten, original_arcs, np.array(skipped_counts))


def _find_punctuation(
    scorer: Scorer, texts: Sequence[str], options: RankOptions
) -> dict[str, _Punctuation]:
    """Return those of `texts` that are an unknown word alone, but are skipped between two words."""
    if "".join(texts).isalnum():
        return {}
    symbol_texts = [
        text
        for text in set(itertools.filterfalse(str.isalnum, texts))
        if text.strip() and not any(map(str.isalnum, text))
    ]
    if not symbol_texts:
        return {}
    join = scorer.tokenizer.concatenate_texts
    probes = [join(["aa", "Aa"])]
    for text in symbol_texts:
        probes += [text, f"aa {text} Aa", join(["aa", text, "Aa"])]
    encoded = scorer.encode_texts(
        probes, False, options.verbatim, "slots", ignore_tokens=options.ignore_tokens
    )
    baseline = encoded.text_counts[0].tolist()
    counts = encoded.text_counts[1:].reshape(len(symbol_texts), 3, -1).tolist()
    found = {}
    for text, (alone, detached, padded) in zip(symbol_texts, counts, strict=True):
        if alone[OOV] == 1 and detached[OOV] == baseline[OOV] and padded[SKIPPED]:
            ends_sentence = padded[TOKENS] - padded[WORDS] > baseline[TOKENS] - baseline[WORDS]
            is_terminator = ends_sentence and scorer.tokenizer.has_word_units
            gap = " " if padded[WORDS] > baseline[WORDS] else ""
            arc_class = TERMINATOR if is_terminator else PUNCTUATION
            found[text] = _Punctuation(arc_class, padded[SKIPPED], gap)
    return found
