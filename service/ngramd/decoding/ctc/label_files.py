"""Reading the files in which speech toolkits list the labels of an acoustic model."""

import copy
import itertools
import json
import os
import re
from pathlib import Path
from typing import Any

from ngramd.common.caching import memoize
from ngramd.decoding.ctc.columns import BLANK_NAME
from ngramd.errors import DataError
from ngramd.io.text_files import get_display_name, read_lines
from ngramd.schema.validation import validate_path

MAX_CACHE_BYTES = 16 << 20
_JSON_START = re.compile(r'\s*[\[{]\s*"[^\n]*"')
_NUMBERED_LINE = re.compile(r"([ \t]{0,8}\S*)[ \t]{1,64}(\d{1,18})(?: #fairseq:overwrite)?\s*")
_SCORED_LINE = re.compile(r"([^\t]+)\t-?\d+(?:\.\d+)?(?:e[-+]?\d+)?\s*")
_FAIRSEQ_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]  # precede the lines of a dictionary
# The keys under which a configuration has the labels: ESPnet's, NeMo's and pyctcdecode's.
_CONFIG_PATHS = (
    ("token_list",),
    ("aux_ctc", "decoder", "vocabulary"),
    ("decoder", "vocabulary"),
    ("labels",),
)


def read_ctc_labels(path: str | os.PathLike[str]) -> Any:
    """Return the `labels` argument of `decode_ctc` from the file `path`, such as a tokens.txt.

    The result is a list or a mapping, which `decode_ctc` validates.
    """
    path = Path(validate_path(path, "path"))
    name = get_display_name(path)
    if path.suffix == ".model":
        return _read_sentencepiece_model(path)
    text = "\n".join(read_lines(path))
    if path.suffix in (".yaml", ".yml"):
        return _parse_yaml(text, name)
    if path.suffix == ".json":
        return _parse_json(text, name)
    return parse_label_text(text, name)


def parse_label_text(text: str, name: str) -> Any:
    """Return the labels in `text`, which is JSON or has one label per line. Errors cite `name`."""
    return copy.copy(_parse_label_text(text, name))


@memoize(MAX_CACHE_BYTES)  # each request of a stream has the same file
def _parse_label_text(text: str, name: str) -> Any:
    text = text.removeprefix("\ufeff")
    if _JSON_START.match(text):
        return _parse_json(text, name)
    lines = text.replace("\r\n", "\n").split("\n")
    while lines and lines[-1] != " " and not lines[-1].strip():  # a single space is a label
        lines.pop()
    entries = [line for line in lines if line.strip()]
    if not entries:
        raise DataError(f"{name} lists no labels. Write one label per line.")
    scored_matches = [match for line in entries if (match := _SCORED_LINE.fullmatch(line))]
    if len(scored_matches) == len(entries) and any("\t-" in line for line in entries):
        return [match[1] for match in scored_matches]  # a SentencePiece .vocab
    matches = [match for line in entries if (match := _NUMBERED_LINE.fullmatch(line))]
    if len(matches) == len(entries):
        labels = [match[1].strip(" \t") or " " for match in matches]
        return _order_labels(labels, [int(match[2]) for match in matches], name)
    return _parse_plain_lines(lines, name)


def _order_labels(labels: list[str], numbers: list[int], name: str) -> list[str]:
    """Return `labels` by column, where `numbers` are their columns or fairseq's counts."""
    is_descending = all(left >= right for left, right in itertools.pairwise(numbers))
    first = min(numbers)
    are_columns = first <= 1 and sorted(numbers) == list(range(first, first + len(numbers)))
    if are_columns and not (is_descending and first):
        ordered = [label for _, label in sorted(zip(numbers, labels, strict=True))]
        # ESPnet 1 numbers its units from 1, and adds these two.
        return [BLANK_NAME, *ordered, "<eos>"] if first else ordered
    if is_descending or max(numbers) > 2 * len(numbers):
        return [label for label in _FAIRSEQ_SPECIALS if label not in labels] + labels
    missing = min(set(range(len(numbers) + 1)).difference(numbers) - ({0} if first else set()))
    raise DataError(
        f"{name} has no label for column {missing}. Its numbers must be the columns, each once, "
        "or counts in descending order."
    )


def _parse_plain_lines(lines: list[str], name: str) -> list[str]:
    """Return the label on each of `lines`, without the comments of DeepSpeech's alphabet.txt."""
    has_comments = any(line.startswith("# ") and line.strip("# ") for line in lines)
    numbered_lines = [
        (line_number, line)
        for line_number, line in enumerate(lines, 1)
        if not (has_comments and line.startswith("#"))
    ]
    labels = []
    for line_number, line in numbered_lines:
        label = line.strip(" \t") or line[:1]
        if not label:
            raise DataError(
                f"{name}, line {line_number} is empty. Write <space> for the word separator or "
                f"{BLANK_NAME} for the blank, or delete the line."
            )
        if re.search(r"\S[ \t]", label):
            raise DataError(
                f"{name}, line {line_number}: expected one label, got {label!r:.40}. Write only a "
                "label on each line, or a label and its column on each."
            )
        labels.append("#" if label == r"\#" else label)
    return labels


def _parse_json(text: str, name: str) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("model"), dict) and "added_tokens" in value:
        return _list_tokenizer_labels(value, name)
    if all(key.isdecimal() and isinstance(label, str) for key, label in value.items()):
        return {label: int(key[:18]) for key, label in value.items()}
    if "vocab_size" in value and "architectures" in value:
        raise DataError(f"{name} is a model's configuration. Pass the vocab.json beside it.")
    return _find_config_labels(value) or value


def _list_tokenizer_labels(settings: dict[str, Any], name: str) -> dict[str, int]:
    """Return the column of each token in `settings`, the contents of a tokenizer.json."""
    try:
        vocabulary = settings["model"]["vocab"]
        if isinstance(vocabulary, list):  # a unigram model's pieces with their scores
            vocabulary = {piece: column for column, (piece, _) in enumerate(vocabulary)}
        added_tokens = {token["content"]: token["id"] for token in settings["added_tokens"]}
        return dict(vocabulary) | added_tokens
    except (KeyError, TypeError, ValueError):
        message = f"{name} is not a valid tokenizer.json. Save tokenizer.get_vocab() as JSON."
        raise DataError(message) from None


def _parse_yaml(text: str, name: str) -> list[Any]:
    import yaml  # type: ignore[import-untyped]

    try:
        value = yaml.load(text, yaml.BaseLoader)  # keeps labels such as `no` and `1` as strings
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{name} is not valid YAML: {' '.join(str(error).split())}.") from None
    labels = value if isinstance(value, list) else _find_config_labels(value)
    if labels is None:
        keys = ", ".join(map(".".join, _CONFIG_PATHS))
        raise DataError(f"{name} has no list of labels under any of the keys {keys}.")
    return labels


def _find_config_labels(config: Any) -> list[Any] | None:
    """Return the first list that `config` has at one of _CONFIG_PATHS, or None.

    NeMo's training configurations have these keys under `model`.
    """
    for keys in (*_CONFIG_PATHS, *(("model", *path) for path in _CONFIG_PATHS)):
        value = config
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, list) and value:
            return value
    return None


def _read_sentencepiece_model(path: Path) -> list[str]:
    from ngramd.tokenization.subword_backends import SentencePieceBackend, load_backend

    return list(load_backend(SentencePieceBackend, path.read_bytes()).pieces.values())
