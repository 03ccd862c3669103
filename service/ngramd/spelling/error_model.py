"""The channel model of the corrector: the cost, in nats, of typing one string for another."""

import itertools
import unicodedata
from functools import cache, lru_cache
from importlib import resources
from pathlib import Path
from typing import Annotated, Final, Literal

import msgspec

from ngramd.common.locking import cached_property
from ngramd.errors import DataError
from ngramd.schema.validation import validate_path

BOUNDARY = " "  # starts and ends a word in an edit rule
BOUNDARY_SYMBOL = ord(BOUNDARY)
MAX_RULE_LENGTH = 8  # characters on either side of an edit rule

Cost = Annotated[float, msgspec.Meta(ge=0, le=100)]
Weight = Annotated[float, msgspec.Meta(ge=-100, le=100)]
RuleText = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_RULE_LENGTH)]

KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
ACCENTED_CODE_POINTS = (range(0xC0, 0x530), range(0x1E00, 0x1F00))  # Latin, Greek and Cyrillic


ADJACENT_KEY_COST, MISSING_ACCENT_COST, LOOKALIKE_COST = 6.5, 2.0, 4.0
LOOKALIKE_LETTERS = {"0": "o", "1": "li", "5": "s"}  # which OCR reads as that digit
# How letters are typed on a keyboard that lacks them.
DIGRAPHS = [("ss", "ß"), ("ae", "ä"), ("oe", "ö"), ("ue", "ü"), ("oe", "œ"), ("ae", "æ")]
LOOKALIKE_APOSTROPHES = "`\xb4"  # the grave and the acute accent

FORMAT_VERSION: Final = 2
# The terms that an error model adds to a replacement's score. docs/spelling.md describes them.
WEIGHT_NAMES = (
    "replacement",
    "real_word",
    "trained_pair",
    "channel_cost",
    "length",
    "language_model",
)
# The weights of a trained error model, unless they are fitted: its writer makes the listed errors.
TRAINED_WEIGHTS = {"trained_pair": 4.0}
# The defaults of the weights of version 1 that have a counterpart. Its others are not used.
VERSION_1_WEIGHTS = {
    "replacement": -2.639,
    "channel_cost": -0.393,
    "length": 0.252,
    "language_model": 0.444,
}


class ErrorModel(msgspec.Struct, eq=False, forbid_unknown_fields=True, weakref=True, dict=True):
    """The content of an error model file. docs/spelling.md describes it."""

    ngramd_error_model: Literal[1, 2]  # the format version, and the file's signature
    weights: dict[str, Weight]  # by name; a missing one is 0
    rules: dict[RuleText, dict[RuleText, Cost]]  # typed substring -> intended substring -> cost
    word_pairs: dict[str, dict[str, Cost]]  # typed word -> intended word -> cost
    credit: str = ""
    skipped_pair_count: int = 0  # the differences in its training records that it does not model

    def __post_init__(self) -> None:
        if self.ngramd_error_model == 1:
            self.ngramd_error_model, self.weights = FORMAT_VERSION, _migrate_weights(self.weights)
        if unknown_names := self.weights.keys() - set(WEIGHT_NAMES):
            raise ValueError(f"weights has unknown names: {sorted(unknown_names)}")

    @cached_property
    def typed_symbols(self) -> frozenset[str]:
        """The digits and other symbols that `rules` and `word_pairs` have in typed words."""
        characters = set("".join([*self.rules, *self.word_pairs])) - {BOUNDARY, "'"}
        return frozenset(x for x in characters if unicodedata.category(x)[0] not in "LM")

    @cached_property
    def intended_words(self) -> frozenset[str]:
        """The words that are right in some entry of `word_pairs`."""
        return frozenset(itertools.chain.from_iterable(self.word_pairs.values()))


def _migrate_weights(weights: dict[str, float]) -> dict[str, float]:
    """Return the `weights` of version 1 as their differences from its defaults."""
    if missing_names := VERSION_1_WEIGHTS.keys() - weights.keys():
        raise ValueError(f"weights has missing names: {sorted(missing_names)}")
    differences = {name: round(weights[name] - x, 3) for name, x in VERSION_1_WEIGHTS.items()}
    return TRAINED_WEIGHTS | differences


def list_builtin_rules() -> dict[tuple[str, str], float]:
    """Return the costs by (typed, intended) of adjacent keys, omitted accents and lookalikes."""
    positions = {
        key: (row, column + row / 2)  # each row is shifted by about half a key
        for row, keys in enumerate(KEYBOARD_ROWS)
        for column, key in enumerate(keys)
    }
    rules = {
        (typed, intended): ADJACENT_KEY_COST
        for (typed, a), (intended, b) in itertools.permutations(positions.items(), 2)
        if abs(a[0] - b[0]) <= 1 and abs(a[1] - b[1]) <= 1
    }
    for letter in map(chr, itertools.chain(*ACCENTED_CODE_POINTS)):
        if letter.islower() and (base := strip_accents(letter)) != letter:
            rules[base, letter] = MISSING_ACCENT_COST
    rules |= dict.fromkeys(DIGRAPHS, MISSING_ACCENT_COST)
    for digit, letters in LOOKALIKE_LETTERS.items():
        rules |= {(digit, letter): LOOKALIKE_COST for letter in letters}
    return rules | {(accent, "'"): MISSING_ACCENT_COST for accent in LOOKALIKE_APOSTROPHES}


def strip_accents(word: str) -> str:
    """Return `word` without its combining marks."""
    if word.isascii():
        return word
    decomposed = unicodedata.normalize("NFD", word)
    letters = "".join(itertools.filterfalse(unicodedata.combining, decomposed))
    return unicodedata.normalize("NFC", letters)


@cache
def load_default_error_model() -> ErrorModel:
    """Return the error model for English that ships in the package."""
    content = resources.files(__package__).joinpath("english.json").read_bytes()
    return msgspec.json.decode(content, type=ErrorModel)


def resolve_error_model(value: object) -> ErrorModel | None:
    """Return `value` if it is an ErrorModel or None, or else the ErrorModel at that path."""
    if isinstance(value, ErrorModel | None):
        return value
    return load_error_model(Path(validate_path(value, "error_model")))


def load_error_model(path: Path) -> ErrorModel:
    """Return the error model in the JSON file at `path`. An unchanged file is read only once."""
    try:
        status = path.stat()
        return _read_error_model(path.absolute(), (status.st_ino, status.st_ctime_ns))
    except OSError as error:
        raise DataError(f"Cannot read the error model {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DataError(
            f"{path} is not a valid error model: {error}. Create one with train_errors."
        ) from error


@lru_cache(16)
def _read_error_model(path: Path, _file_version: tuple[int, int]) -> ErrorModel:
    return msgspec.json.decode(path.read_text("utf-8-sig"), type=ErrorModel)
