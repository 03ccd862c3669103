"""Letter case: classifying a typed word's, and giving it to a replacement."""

from ngramd.spelling.word_trie import normalize_word

LOWERCASE, CAPITALIZED, UPPERCASE, MIXED_CASE = range(4)


def classify_case(word: str) -> int:
    """Return the case class of `word`. A single capital letter is CAPITALIZED."""
    if word[1:] == word[1:].lower():
        return CAPITALIZED if word[0].isupper() else LOWERCASE
    return UPPERCASE if word.isupper() else MIXED_CASE


def to_key(word: str, is_turkic: bool) -> str:
    """Return `word` normalized. If `is_turkic`, `I` is the capital of the dotless i."""
    return normalize_word(word.replace("I", "ı") if is_turkic else word)


def to_lowercase(text: str, is_turkic: bool) -> str:
    """Return `text` in lower case. If `is_turkic`, that of `I` is the dotless i."""
    return (text.replace("I", "ı") if is_turkic else text).replace("İ", "i").lower()


def to_uppercase(text: str, is_turkic: bool) -> str:
    """Return `text` in capitals. If `is_turkic`, that of `i` is `İ`."""
    return (text.replace("i", "İ") if is_turkic else text).upper()


def capitalize_first(text: str, is_turkic: bool) -> str:
    """Return `text` with a capital first letter, and its other letters unchanged."""
    return to_uppercase(text[:1], is_turkic) + text[1:]


def copy_style(spelling: str, original: str, is_turkic: bool) -> str:
    """Return `spelling` with the capitals and the apostrophes of `original` added to its own."""
    if "’" in original:
        spelling = spelling.replace("'", "’")
    if len(original) > 1 and original.isupper():
        return to_uppercase(spelling, is_turkic)
    first_word = spelling.partition(" ")[0]
    if original[:1].isupper() and first_word.islower():  # "iPhone" keeps its own
        return capitalize_first(spelling, is_turkic)
    return spelling
