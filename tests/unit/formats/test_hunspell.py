import pytest

from ngramd import DataError
from ngramd.formats import hunspell
from ngramd.formats.hunspell import HunspellDictionary, is_hunspell_dictionary, read_hunspell_words

PLURAL = "SFX S Y 2\nSFX S y ies [^aeiou]y\nSFX S 0 s [^y]\n"


@pytest.fixture
def write_dictionary(tmp_path):
    def write_files(affixes, entries, encoding="utf-8"):
        (tmp_path / "xx.aff").write_bytes(affixes.encode(encoding))
        content = "\n".join([str(len(entries)), *entries, ""])
        (path := tmp_path / "xx.dic").write_bytes(content.encode(encoding))
        return path

    return write_files


@pytest.mark.parametrize(
    ("affixes", "entries", "expected"),
    [
        (PLURAL, ["ferry/S", "boat/S", "day/S", "Lisbon"], "ferry ferries boat boats day Lisbon"),
        (PLURAL + "PFX U Y 1\nPFX U 0 un .", ["tie/SU"], "tie ties untie unties"),
        (PLURAL + "PFX U N 1\nPFX U 0 un .", ["tie/SU"], "tie ties untie"),
        (PLURAL + "SFX R Y 1\nSFX R 0 er/S .", ["read/R"], "read reader readers"),
        ("NEEDAFFIX X\n" + PLURAL, ["scissor/SX"], "scissors"),
        ("NEEDAFFIX X\n" + PLURAL + "SFX R Y 1\nSFX R 0 er/SX .", ["pli/R"], "pli pliers"),
        ("FORBIDDENWORD F\n" + PLURAL, ["sheep/S", "sheeps/F"], "sheep"),
        ("ONLYINCOMPOUND O\n" + PLURAL, ["th/OS", "one"], "one"),
        ("FLAG long\nSFX Ab Y 1\nSFX Ab 0 s .", ["cat/XyAb", "dog/xAby"], "cat cats dog"),
        ("FLAG num\nSFX 12 Y 1\nSFX 12 0 s .", ["cat/3,12", "dog/1,2"], "cat cats dog"),
        ("SET UTF-8\nFLAG UTF-8\nSFX é Y 1\nSFX é 0 s .", ["cat/é", "dog/è"], "cat cats dog"),
        ("AF 2\nAF X\nAF S\n" + PLURAL, ["cat/2", "dog/1"], "cat cats dog"),
        (
            PLURAL,
            ["\ta comment", "cat/S po:noun", "dog\tst:dog", "and\\/or"],
            "cat cats dog and/or",
        ),
        ("SET UTF-8\nOCONV 1\nOCONV ĳ ij", ["ĳs"], "ijs"),
    ],
)
def test_forms_follow_the_affix_rules(write_dictionary, affixes, entries, expected):
    words = read_hunspell_words(write_dictionary(affixes + "\n", entries))
    assert sorted(words) == sorted(expected.split())


@pytest.mark.parametrize(("name", "encoding"), [("ISO8859-1", "latin-1"), ("UTF-8", "utf-8-sig")])
def test_files_are_read_in_their_declared_encoding(write_dictionary, name, encoding):
    path = write_dictionary(f"SET {name}\r\nSFX S Y 1\r\nSFX S 0 é .\r\n", ["caf/S\r"], encoding)
    assert read_hunspell_words(path) == ["caf", "café"]
    assert HunspellDictionary(path).check_word("café")
    assert not HunspellDictionary(path).check_word("кафе")


def test_forms_beyond_the_bound_are_omitted_by_group(write_dictionary, monkeypatch):
    path = write_dictionary(PLURAL + "PFX U Y 1\nPFX U 0 un .\n", ["tie/SU", "lock/SU"])
    forms = HunspellDictionary(path).list_forms(5)
    assert list(forms.is_suggestible) == ["tie", "lock", "ties", "locks"]
    assert forms.omitted_forms
    monkeypatch.setattr(hunspell, "MAX_VOCABULARY_FORMS", 5)
    with pytest.raises(DataError, match="over 5 word forms"):
        read_hunspell_words(path)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".aff", None, r"Cannot read .*xx\.aff"),
        (".aff", b"", 'Start its .aff file with the line "SET UTF-8"'),
        (".aff", b"SET KLINGON\n", "unsupported encoding"),
        (".aff", b"SFX S Y 1\nSFX S 0 s .\nSFX S 0 es .\n", "do not match the count"),
        (".dic", b"cat/S\ndog\n", "line 1: expected the number of entries"),
        (".dic", b"", "line 1: expected the number of entries"),
        (".dic", b"2\ncat\ncaf\xe9\n", "line 3 is not in UTF-8"),
        (".dic", b"2\n", "no valid words"),
    ],
)
def test_invalid_file_raises_error_with_its_cause(write_dictionary, suffix, content, message):
    path = write_dictionary("SET UTF-8\n" + PLURAL, ["café/S"])
    path.with_suffix(suffix).unlink()
    if content is not None:
        path.with_suffix(suffix).write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_hunspell_words(path)


def test_lexicon_named_dic_is_not_a_hunspell_dictionary(tmp_path):
    (path := tmp_path / "lexicon.dic").write_text("cat K AE T\n")
    assert not is_hunspell_dictionary(path)
    path.write_text("1\ncat/S\n")
    assert is_hunspell_dictionary(path)
