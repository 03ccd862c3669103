"""Write the built-in English dictionary from its sources.

apt-get install scowl hunspell-en-us    # SCOWL 2020.12.07
pip install wordfreq==3.1.1
python -m benchmarks.english_dictionary
"""

import lzma
from collections import defaultdict
from pathlib import Path

import msgspec
import wordfreq

from ngramd.formats.hunspell import HunspellDictionary
from ngramd.spelling import dictionary_files
from ngramd.spelling.dictionary import (
    NON_WORD,
    OFFENSIVE_WORD,
    RARE_WORD,
    SUGGESTIBLE_WORD,
    WordTable,
)
from ngramd.spelling.dictionary_files import DICTIONARY_WORD, PackedDictionary, WordGroup
from ngramd.spelling.error_model import strip_accents

SCOWL_DIRECTORY = Path("/usr/share/dict/scowl")
SCOWL_COPYRIGHT = Path("/usr/share/doc/scowl/copyright")
HUNSPELL_PATH = Path("/usr/share/hunspell/en_US.dic")  # marks the words that must not be suggested
SCOWL_SPELLINGS = ("english", "american", "british", "british_z", "canadian", "australian")
SCOWL_VARIANTS = ("variant_1", "british_variant_1", "special")
# SCOWL's sizes: 60 is that of the usual spell checkers, and above 70 are word-game words.
MIN_RARE_SIZE, MAX_COMMON_SIZE, MAX_SIZE = 50, 60, 70
# SCOWL has `naive` and `resume` only without their accents. Shorter or rarer accented forms of its
# words are mostly from other languages.
MIN_ACCENTED_LENGTH, MAX_ACCENTED_CENTIBELS = 4, 700

CREDIT = """\
The words are from SCOWL 2020.12.07, by Kevin Atkinson and others. english_dictionary.LICENSE has
their notices. The frequencies are from wordfreq 3.1.1 by Robyn Speer, under CC BY-SA 4.0
(https://creativecommons.org/licenses/by-sa/4.0/), restricted to words of letters. They derive from
Google Books Ngrams (http://books.google.com/ngrams), the Leeds Internet Corpus, Wikipedia,
ParaCrawl, OpenSubtitles, Twitter, and SUBTLEX-US and SUBTLEX-UK by Marc Brysbaert and others,
which are freely available data.
"""


def read_scowl_sizes() -> dict[str, int]:
    """Return the smallest SCOWL size that includes each word, with and without its accents."""
    sizes: dict[str, int] = {}
    for path in sorted(SCOWL_DIRECTORY.iterdir(), key=lambda path: (path.suffix, path.name)):
        size = int(path.suffix[1:])
        if size <= MAX_SIZE and path.name.split("-")[0] in SCOWL_SPELLINGS + SCOWL_VARIANTS:
            for word in filter(DICTIONARY_WORD.fullmatch, path.read_text("utf-8").split()):
                sizes.setdefault(word, size)
                sizes.setdefault(strip_accents(word), size)
    return sizes


def pack_dictionary() -> PackedDictionary:
    centibels = {
        word: index
        for index, words in enumerate(wordfreq.get_frequency_list("en", "large"))
        for word in words
        if DICTIONARY_WORD.fullmatch(word) and word == word.lower()
        if strip_accents(word).replace("'", "").isalpha() and strip_accents(word).isascii()
    }
    forms = HunspellDictionary(HUNSPELL_PATH).list_forms(dictionary_files.MAX_LISTED_FORMS)
    offensive_words = {form for form, value in forms.is_suggestible.items() if not value}
    statuses, sizes = {}, read_scowl_sizes()
    for word, size in sizes.items():
        is_common = size <= MAX_COMMON_SIZE and not word.endswith("'s")
        name_size = sizes.get(word.capitalize()) if word.islower() else None
        is_mostly_name = name_size is not None and size >= max(name_size, MIN_RARE_SIZE)  # japan
        if word in offensive_words:
            statuses[word] = OFFENSIVE_WORD
        elif (is_common or word.lower() in centibels) and not is_mostly_name:
            statuses[word] = SUGGESTIBLE_WORD
        else:
            statuses[word] = RARE_WORD
    for word, value in centibels.items():
        is_loan_word = len(word) >= MIN_ACCENTED_LENGTH and value <= MAX_ACCENTED_CENTIBELS
        for form in (word, word.capitalize()) if is_loan_word else ():
            if strip_accents(form) in sizes:
                statuses.setdefault(form, RARE_WORD)
    table = WordTable.from_forms(statuses, {})
    key_statuses = dict.fromkeys(centibels, NON_WORD)
    key_statuses |= zip(table.keys, table.statuses.tolist(), strict=True)
    groups = defaultdict(list)
    for key, status in sorted(key_statuses.items()):
        groups[status, centibels.get(key, 0)].append(key)
    return PackedDictionary(
        CREDIT,
        [
            WordGroup(status, value or None, " ".join(keys))
            for (status, value), keys in sorted(groups.items())
        ],
        " ".join(sorted(table.spellings.values())),
    )


if __name__ == "__main__":
    output_path = Path(dictionary_files.__file__).with_name(dictionary_files.ENGLISH_FILE_NAME)
    output_path.write_bytes(lzma.compress(msgspec.json.encode(pack_dictionary())))
    notices = f"{CREDIT}\n{SCOWL_COPYRIGHT.read_text('utf-8')}"
    output_path.with_name("english_dictionary.LICENSE").write_text(notices, "utf-8")
