"""The text archives of Kaldi's nbest-to-linear: `id-rank words` lines, and a file for each cost."""

import itertools
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from ngramd.errors import DataError
from ngramd.formats.recognizers.base import (
    KALDI_ACOUSTIC_SCALE,
    LineError,
    ListRecord,
    SymbolTable,
    Table,
    find_file,
    parse_cost,
    parse_in_batches,
    sort_paths_naturally,
)
from ngramd.formats.records.batch import Batch, ErrorLog
from ngramd.io.text_files import get_display_name
from ngramd.schema.requests import CandidateItem, RankList, WeightDefaults
from ngramd.schema.validation import format_value

# The names under which Kaldi's recipes store the outputs of nbest-to-linear, by preference.
TEXT_FILE_NAMES = ("words_text", "text", "words")
COST_FILE_NAMES = {
    "acoustic": ("acwt", "ac_cost"),
    "graph": ("lmwt.withlm", "lmwt", "lm_cost", "lmwt.nolm"),
}
# Unlike `text`, which a data directory has too, these occur only in an archive.
_ARCHIVE_FILE_NAMES = ("words_text", *itertools.chain.from_iterable(COST_FILE_NAMES.values()))
_NUMBERED_KEY = re.compile(r"(.+)-([0-9]{1,18})")


def read_nbest(
    paths: Sequence[Path],
    skip: bool,
    symbols: SymbolTable,
    cost_paths: Mapping[str, str] | None,
    utterance_ids: Container[str],
) -> Iterator[Batch[ListRecord]]:
    """Yield the lists in `paths`: files of `id-rank words` lines, or directory trees of them.

    `cost_paths` maps score names to files. Without it, the cost files are read from the directory
    of each text file. `utterance_ids` are the ids that other files give, if any.
    """
    given_costs = {name: Table(Path(file)) for name, file in (cost_paths or {}).items()}
    text_paths = [file for path in paths for file in _find_text_files(path, bool(given_costs))]
    seen_keys: set[str] = set()
    for text_path in text_paths:
        texts = Table(text_path)
        if given_costs:
            seen_keys.update(texts)
        costs = given_costs or _read_cost_files(texts)
        groups = _group_keys(texts, utterance_ids)
        sources = ((texts[keys[0]].line_number, utterance) for utterance, keys in groups.items())
        parse = partial(_parse_list, texts, costs, symbols, groups, utterance_ids)
        yield from parse_in_batches(ErrorLog(text_path, skip), sources, parse)
    for table in given_costs.values():
        table.check_keys_are_in(seen_keys, ", ".join(map(get_display_name, paths)))


def _find_text_files(root: Path, has_costs: bool) -> list[Path]:
    """Return the file `root`, or the text file in `root`, or else that of each archive below it.

    If `has_costs` is true, any directory with a text file is an archive.
    """
    if not root.is_dir():
        return [root]
    marker_names = TEXT_FILE_NAMES if has_costs else _ARCHIVE_FILE_NAMES
    for directories in [root], sort_paths_naturally(filter(Path.is_dir, root.rglob("*"))):
        if archives := [path for path in directories if find_file(path, marker_names)]:
            return list(map(_find_text_file, archives))
    raise DataError(
        f"{root} has no n-best archive: a file called {' or '.join(TEXT_FILE_NAMES)} next to its "
        'cost files. Pass the text file, and each cost file as in costs="acoustic=FILE".'
    )


def _find_text_file(archive: Path) -> Path:
    if (path := find_file(archive, TEXT_FILE_NAMES)) is None:
        raise DataError(
            f"{archive} has costs but no file called {' or '.join(TEXT_FILE_NAMES)}. If it has "
            "another name, pass that file."
        )
    return path


def _read_cost_files(texts: Table) -> dict[str, Table]:
    """Return the table of each score name, from the directory of `texts`."""
    tables, text_name = {}, get_display_name(texts.path)
    for name, file_names in COST_FILE_NAMES.items():
        if (path := find_file(texts.path.parent, file_names)) is None:
            raise DataError(
                f"{text_name} has no file of {name} costs next to it: expected "
                f'{" or ".join(file_names)}. Specify each cost file, as in costs="{name}=FILE".'
            )
        tables[name] = Table(path)
        tables[name].check_keys_are_in(texts, text_name)
    return tables


def _group_keys(texts: Table, utterance_ids: Container[str]) -> dict[str, list[str]]:
    """Return the keys of `texts` by utterance.

    lattice-to-nbest appends -1, -2 and so on to an id, and lattice-1best appends nothing. An id may
    end in a number itself, so `utterance_ids` decide if they match only one of the two forms.
    """
    groups: dict[str, list[str]] = {}
    for key in texts:
        groups.setdefault(key.rpartition("-")[0] or key, []).append(key)
    has_ranks = any(stem in utterance_ids and stem not in texts for stem in groups)
    if has_ranks == any(key in utterance_ids for key in texts):
        has_ranks = any(key.endswith("-1") for key in texts)
    return groups if has_ranks else {key: [key] for key in texts}


def _sort_by_rank(texts: Table, utterance: str, keys: list[str], is_known: bool) -> list[str]:
    """Return `keys`, the hypotheses of `utterance` in `texts`, by rank.

    Raise LineError unless the ranks are lattice-to-nbest's, or `utterance` `is_known` to be an id.
    """
    ranks = {}
    for key in keys:
        if not (match := _NUMBERED_KEY.fullmatch(key)):
            message = f'expected an id and a rank, such as "utt-1", got {format_value(key)}.'
            raise LineError(texts[key].line_number, message)
        ranks[key] = int(match[2])
    keys = sorted(keys, key=ranks.__getitem__)
    for rank, key in enumerate(() if is_known else keys, 1):
        if key != f"{utterance}-{rank}":
            raise LineError(
                texts[key].line_number,
                f"{format_value(key)} may be an id with or without a rank, since ranks start at 1 "
                'and have no gaps. Pass references="FILE" or documents="FILE", whose ids tell.',
            )
    return keys


def _parse_list(
    texts: Table,
    costs: Mapping[str, Table],
    symbols: SymbolTable,
    groups: Mapping[str, list[str]],
    utterance_ids: Container[str],
    utterance: str,
) -> ListRecord:
    """Return the list of `utterance`, whose keys in `texts` and `costs` are in `groups`."""
    keys = groups[utterance]
    if keys != [utterance]:
        keys = _sort_by_rank(texts, utterance, keys, utterance in utterance_ids)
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
    # The model replaces the recognizer's own if that one's costs have been subtracted.
    lacks_model = any(table.path.name.startswith("lmwt.nolm") for table in costs.values())
    defaults = WeightDefaults(1.0 if lacks_model else None, {"acoustic": KALDI_ACOUSTIC_SCALE})
    return ListRecord(RankList(candidates, id=utterance, defaults=defaults))
