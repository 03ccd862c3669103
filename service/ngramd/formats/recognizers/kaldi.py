"""Reading Kaldi's text archives. A cost is a negated natural log, without the acoustic scale."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

from ngramd.errors import DataError, InputError
from ngramd.formats.recognizers.base import (
    LineError,
    ListRecord,
    SymbolTable,
    Table,
    parse_cost,
    parse_in_batches,
    parse_node,
    parse_probability,
    read_nonblank_lines,
    sort_paths_naturally,
)
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.io.text_files import get_display_name, read_lines
from ngramd.schema.requests import CandidateItem, DecodeList, Lattice, LatticeArc, RankList
from ngramd.schema.validation import format_value

# The names under which Kaldi's recipes store the outputs of nbest-to-linear, by preference.
TEXT_FILE_NAMES = ("words_text", "text", "words")
COST_FILE_NAMES = {
    "acoustic": ("acwt", "ac_cost"),
    "graph": ("lmwt.withlm", "lmwt", "lm_cost", "lmwt.nolm"),
}
END_NODE = -1  # which each final state leads to

Rows: TypeAlias = Sequence[tuple[int, list[str]]]  # line numbers and columns


def read_nbest(
    path: Path, skip: bool, symbols: SymbolTable, cost_paths: Mapping[str, str] | None
) -> Iterator[Batch[ListRecord]]:
    """Yield the lists in `path`: a file of `id-rank words` lines, or a directory tree of them.

    `cost_paths` maps score names to files. Without it, the cost files are read from the directory
    of each text file.
    """
    given_costs = {name: Table(Path(file)) for name, file in (cost_paths or {}).items()}
    for text_path in _find_text_files(path, bool(given_costs)) if path.is_dir() else [path]:
        texts, costs = Table(text_path), given_costs or _read_cost_files(text_path)
        groups: dict[str, list[str]] = {}
        for key in texts:
            groups.setdefault(key.rpartition("-")[0] or key, []).append(key)
        sources = ((texts[keys[0]].line_number, keys) for keys in groups.values())
        parse = partial(_parse_nbest, texts, costs, symbols)
        yield from parse_in_batches(ErrorLog(text_path, skip), sources, parse)


def _find_file(directory: Path, names: Sequence[str]) -> Path | None:
    """Return the first of `names` that is a file in `directory`, or None."""
    return next((path for name in names if (path := directory / name).is_file()), None)


def _find_text_files(root: Path, has_costs: bool) -> list[Path]:
    """Return the text file in `root`, or else that of each directory below it.

    Unless `has_costs` is true, a directory must also contain a file of acoustic costs.
    """
    for directories in [root], sort_paths_naturally(filter(Path.is_dir, root.rglob("*"))):
        if paths := [
            path
            for directory in directories
            if (path := _find_file(directory, TEXT_FILE_NAMES))
            and (has_costs or _find_file(directory, COST_FILE_NAMES["acoustic"]))
        ]:
            return paths
    raise DataError(
        f"{root} has no n-best archive: a file called {' or '.join(TEXT_FILE_NAMES)} next to its "
        'cost files. Pass the text file, and each cost file as in costs="acoustic=FILE".'
    )


def _read_cost_files(text_path: Path) -> dict[str, Table]:
    """Return the table of each score name, from the directory of `text_path`."""
    tables = {}
    for name, file_names in COST_FILE_NAMES.items():
        if (path := _find_file(text_path.parent, file_names)) is None:
            raise DataError(
                f"{get_display_name(text_path)} has no file of {name} costs next to it: expected "
                f'{" or ".join(file_names)}. Specify each cost file, as in costs="{name}=FILE".'
            )
        tables[name] = Table(path)
    return tables


def _parse_nbest(
    texts: Table, costs: Mapping[str, Table], symbols: SymbolTable, keys: list[str]
) -> ListRecord:
    """Return the list of the hypotheses `keys`, by rank, from `texts` and `costs`."""
    ranks = {}
    for key in keys:
        utterance, _, rank = key.rpartition("-")
        if not (utterance and rank.isdecimal()):
            message = f'expected an id and a rank, such as "utt-1", got {format_value(key)}.'
            raise LineError(texts[key].line_number, message)
        ranks[key] = parse_node(rank)
    keys.sort(key=ranks.__getitem__)
    labels = [texts[key].value.split() for key in keys]
    words = iter(symbols.get_words(list(itertools.chain.from_iterable(labels))))
    candidates: list[str | CandidateItem] = [
        CandidateItem(
            " ".join(filter(None, itertools.islice(words, len(key_labels)))),
            id=key,
            scores={name: table.parse_value(key, parse_cost) for name, table in costs.items()},
        )
        for key, key_labels in zip(keys, labels, strict=True)
    ]
    return ListRecord(RankList(candidates, id=utterance))


def read_lattices(path: Path, skip: bool, symbols: SymbolTable) -> Iterator[Batch[ListRecord]]:
    """Yield the lattices of `path`. Each is an id, its arcs and states, and a blank line."""
    rows = enumerate(map(str.split, read_lines(path)), 1)
    blocks = (list(group) for has_text, group in itertools.groupby(rows, _has_columns) if has_text)
    sources = ((block[0][0], block) for block in blocks)
    return parse_in_batches(ErrorLog(path, skip), sources, partial(_parse_lattice, symbols))


def _has_columns(row: tuple[int, list[str]]) -> bool:
    return bool(row[1])


def _parse_lattice(symbols: SymbolTable, rows: Rows) -> ListRecord:
    """Return the CompactLattice or Lattice in `rows`. Its start is the first arc's source."""
    (_, (key, *rest)), arcs = rows[0], []
    if rest:
        raise InputError(
            "expected an utterance id alone on the line after a blank one. Write the lattices as "
            'text: "lattice-copy ark:1.lats ark,t:1.txt".'
        )
    for line_number, columns in rows[1:]:
        try:
            arcs.append(_parse_arc(columns))
        except InputError as error:
            raise LineError(line_number, error) from None
    if not arcs:  # how Kaldi writes an utterance that it failed to decode
        return ListRecord(DecodeList([], id=key))
    word_arcs = [arc for arc in arcs if arc.to != END_NODE]
    if len(word_arcs) == len(arcs):
        raise InputError(f"the lattice {format_value(key)} has no final state. Is it complete?")
    for arc, word in zip(word_arcs, symbols.get_words([a.text for a in word_arcs]), strict=True):
        arc.text = word
    return ListRecord(DecodeList(lattice=Lattice(arcs[0].from_, END_NODE, arcs), id=key))


def _parse_arc(columns: list[str]) -> LatticeArc:
    """Return the arc in `columns`: `from to [input] word [weight]`, or a final `from [weight]`.

    A weight is `graph_cost,acoustic_cost`, followed in a CompactLattice by `,transition_ids`.
    """
    if len(columns) > 5:
        raise InputError(f"expected at most 5 columns, got {len(columns)}.")
    graph = acoustic = 0.0
    has_two_labels = len(columns) == 4 and columns[2].isdecimal() and "," not in columns[3]
    if len(columns) in (2, 4, 5) and not has_two_labels:
        costs = (weight := columns.pop()).split(",")
        if len(costs) not in (2, 3):
            raise InputError(f"expected graph_cost,acoustic_cost, got {format_value(weight)}.")
        graph, acoustic = parse_cost(costs[0]), parse_cost(costs[1])
    target, label = (parse_node(columns[1]), columns[-1]) if columns[1:] else (END_NODE, "")
    scores = {"acoustic": acoustic, "graph": graph}
    return LatticeArc(parse_node(columns[0]), target, label, scores=scores)


def read_sausages(path: Path, skip: bool, symbols: SymbolTable) -> Iterator[Batch[ListRecord]]:
    """Yield the confusion networks of `path`: lines of `id [ word posterior ... ] [ ... ]`."""
    parse = partial(_parse_sausage, symbols)
    return parse_in_batches(ErrorLog(path, skip), read_nonblank_lines(path), parse)


def _parse_sausage(symbols: SymbolTable, line: str) -> ListRecord:
    """Return the slots in `line`. A choice's score is the log of its posterior."""
    key, *tokens = line.split()
    slots: list[list[CandidateItem]] = []
    start = 0
    while start < len(tokens):
        end = next((i for i in range(start + 1, len(tokens), 2) if tokens[i] == "]"), None)
        if tokens[start] != "[" or end is None:
            raise InputError(f'expected "[ word posterior ... ]" as slot {len(slots) + 1}.')
        pairs = zip(tokens[start + 1 : end : 2], tokens[start + 2 : end : 2], strict=True)
        slots.append([CandidateItem(label, parse_probability(text)) for label, text in pairs])
        start = end + 1
    choices = list(itertools.chain.from_iterable(slots))
    for choice, word in zip(choices, symbols.get_words([c.text for c in choices]), strict=True):
        choice.text = word
    return ListRecord(DecodeList([[*slot] or [""] for slot in slots], id=key))
