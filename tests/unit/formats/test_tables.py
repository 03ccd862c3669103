"""The layout rules, through each kind of file that is a table."""

import io

import msgspec
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ngramd
from ngramd import DataError
from ngramd.formats import count_files, word_list
from ngramd.formats.count_parser import NO_WORD, encode_counts
from ngramd.formats.records.reader import open_record_file, read_text_records
from ngramd.schema.records import RecordOptions, TextRecord
from ngramd.tokenization.factory import create_tokenizer
from ngramd.training.merging.word_file import read_terms


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="table.txt"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write_content


def read_texts(path):
    return [record.text for batch in read_text_records([path]) for record in batch.items]


def read_counts(path):
    counts = {}
    for chunk in count_files.read_counts([path]):
        block = encode_counts(chunk, create_tokenizer("whitespace", "keep", False), 5)
        if block is None:
            continue
        words = block.words.decode().split("\n")
        for ids, count in zip(block.ids, block.counts, strict=True):
            ngram = " ".join(words[index] for index in ids[::-1] if index != NO_WORD)
            counts[ngram] = counts.get(ngram, 0) + count
    return counts


@pytest.mark.parametrize(
    "content",
    [
        "id,type,body\n1,text,he went\n2,image,a cat\n",
        "type,body\ntext,he went\nimage,a cat\n",
        ",body\n0,text\n1,he went\n",
        "id,type,body,size\na,text,he went,12\nb,image,a cat,30\n",
        "id;body\n1;sound, text, image\n2;he went\n",
        "id\tbody\n1\tsound,text,image\n",
        "Report,,\n,,\nid,type,body\n\n1,text,he went\n",
        "type\ntext\nimage\n",
        "type\nimage\ntext\n",
    ],
)
def test_data_row_with_the_name_of_the_text_field_is_no_header(write_file, content):
    with pytest.raises(DataError, match=r'no field "text". The fields found are: .*"(type|body)"'):
        read_texts(write_file(content, "d.csv"))


def test_numbered_row_of_a_table_without_a_header_is_no_header(write_file):
    with pytest.raises(DataError, match="needs a header row"):
        read_texts(write_file("1,text,he went\n2,image,a cat\n", "d.csv"))
    assert read_texts(write_file("0,text\n0.5,he went\n", "d.csv")) == ["he went"]


@pytest.mark.parametrize(
    ("content", "message"),
    [('id,text\n1,"a \\"b\\" c"\n', "in Spark"), ('text\n"a","b"\n', "end of the line expected")],
)
def test_quote_error_names_its_cause(write_file, content, message):
    with pytest.raises(DataError, match=message):
        read_texts(write_file(content, "d.csv"))


@pytest.mark.parametrize(
    "content",
    [
        "Details,Values\nid,text\n1,he went\n2,text\n",
        "Source,,Labels\nspeaker,text,label\nann,he went,a\nbob,text,b\n",
        "Text,\n,\nid,text\n1,he went\n2,text\n",
        "Report\n\ntext\nhe went\ntext\n",
        "# Columns: id, text, size\nid,text\n1,he went\n2,text\n",
        "# id,text\n1,he went\n2,words\n",
        "type|text\ntext|he went\nimage|text\n",
    ],
)
def test_header_is_found_below_titles(write_file, content):
    texts = read_texts(write_file(content, "d.csv"))
    assert texts == ["he went", "words" if "words" in content else "text"]


def test_last_record_named_total_and_quoted_empty_text_are_records(write_file):
    assert read_texts(write_file("text,n\nthe,9\nTotal,5\n", "d.csv")) == ["the", "Total"]
    assert read_texts(write_file('text\nthe\n""\n\nTotal\n', "d.csv")) == ["the", "", "Total"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("of it\nto be\nin an\n", "line 1: expected one word"),
        ("OF IT\nTO BE\nIN AN\n", "line 1: expected one word"),
        ("it is a\nto be or\nas if we\n", "line 1: expected one word"),
        ("я и\nон в\n", "line 1: expected one word"),
        ("the\nroute 66\ngull\n", "line 2: expected one word"),
        ("the 27\nferry 6\nNew York\n", "line 3: expected one word"),
        ("of\tit\nto\tbe\nin\tan\n", "2 columns of text"),
        ("of,it,3\nto,be,2\n", "2 columns of text"),
        ("word,count\nthe,3\ncat,2\nTotal,5\n", "line 4: 'Total' looks like a total row"),
        ("the: 27\nferry: 6\n", "line 1: most lines have a colon"),
        ("the|27\nferry|6\n", "line 1: most lines have a colon"),
        ('{"word":"the"}\n{"word":"ferry"}\n', "starts like JSON"),
        ('[\n"the",\n"ferry",\n]\n', "starts like JSON"),
        ("['the', 'ferry']\n", "starts like JSON"),
        ("3\nferry/SM\ngull/S\nthe\n", "is a Hunspell dictionary"),
    ],
)
def test_word_list_that_would_lose_words_is_rejected(write_file, content, message):
    with pytest.raises(DataError, match=message):
        word_list.read_words(write_file(content))


@pytest.mark.parametrize(
    "content",
    [
        "of ah v\nto t uw\nin ih n\n",
        "of AH1_B V_E\nto T_B UW1_E\nin IH0_B N_E\n",
        "of 1.0 AH1 V\nto 1.0 T UW1\nin 0.5 IH0 N\n",
        "of ʌ v\nto t uː\nin ɪ n\n",
        "of\t/ʌv/\nto\t/tu/\nin\t/ɪn/\n",
        "of\t▁o f\nto\t▁to\nin\t▁in\n",
        "of\n# Prepositions\nto\nin\n",
    ],
)
def test_lexicon_and_comments_give_only_the_words(write_file, content):
    assert word_list.read_words(write_file(content)) == ["of", "to", "in"]


@pytest.mark.parametrize(
    "counts",
    [
        {"the": 30, "Total": 60, "cat": 20, "dog": 10},
        {"the": 30, "cat": 20, "dog": 10, "total": 60},
        {"the": 5, "Total": 5},
        {"the": 30, "cat": 20, "dog": 10, "Sum": 30},
    ],
)
@pytest.mark.parametrize("header", ["", "word\tcount\n"])
def test_real_word_total_is_kept(write_file, counts, header):
    path = write_file(header + "".join(f"{word}\t{count}\n" for word, count in counts.items()))
    assert read_counts(path) == counts
    assert word_list.read_words(path) == list(counts)


@pytest.mark.parametrize(
    "content",
    [
        ",0\nthe,27\nferry,6\ngull,4\n",  # pandas' Series
        ",0,1\n2,the,27\n0,ferry,6\n1,gull,4\n",  # pandas' sorted DataFrame
        '"","Var1","Freq"\n"1","the",27\n"2","ferry",6\n"3","gull",4\n',  # R
        "1\tthe\t27\n2\tferry\t6\n3\tgull\t4\n",
        "      9 \n     27 the\n      6 ferry\n      4 gull\n",  # `uniq -c`, with empty lines
    ],
)
def test_generated_labels_and_row_numbers_are_not_words(write_file, content):
    path, expected = write_file(content), {"the": 27, "ferry": 6, "gull": 4}
    assert read_counts(path) == expected
    assert {entry.text: entry.count for entry in word_list.read_word_entries(path)} == expected
    assert [term.text for term in read_terms(path)] == list(expected)


@pytest.mark.parametrize("content", [",0\n0,the\n1,ferry\n", '"","x"\n"1","the"\n"2","ferry"\n'])
def test_generated_label_of_one_column_is_not_a_word(write_file, content):
    path = write_file(content, "d.csv")
    assert word_list.read_words(path) == ["the", "ferry"]
    assert [term[:2] for term in read_terms(path)] == [("the", ""), ("ferry", "")]
    with pytest.raises(DataError, match="integer count"):
        read_counts(path)


def test_words_above_an_empty_row_are_no_titles(write_file):
    path = write_file("apple\nbean\n\nterm\ntree\n", "d.csv")
    assert word_list.read_words(path) == ["apple", "bean", "term", "tree"]


def test_first_word_of_a_sorted_list_may_be_zero(write_file):
    assert read_counts(write_file("0,1\n10,2\nthe,3\n", "d.csv")) == {"0": 1, "10": 2, "the": 3}


@pytest.mark.parametrize(
    ("first_row", "last_row", "message"),
    [
        ("the,many\n", "", "line 1: skipped 1 row, 'the,many', as the header"),
        ("0,1\n", "", "line 1: skipped 1 row, '0,1', as the header"),
        ("", "Total,37\n", "line 4: skipped 1 row, 'Total', as the sum of the 3 rows"),
    ],
)
def test_skipped_row_that_may_be_data_is_reported(write_file, first_row, last_row, message):
    path = write_file(f"{first_row}of,27\nferry,6\ngull,4\n{last_row}", "d.csv")
    with pytest.warns(ngramd.NgramdWarning, match=message):
        assert read_counts(path) == {"of": 27, "ferry": 6, "gull": 4}


def test_total_row_of_a_file_of_several_blocks_is_not_a_word(write_file, monkeypatch):
    monkeypatch.setattr(count_files, "BLOCK_CHARACTERS", 100)
    rows = "".join(f"w{index}\t2\n" for index in range(50))
    with pytest.raises(DataError, match="line 51: 'Total' looks like a total row"):
        read_counts(write_file(rows + "Total\t100\n"))
    assert read_counts(write_file(rows + "Total\t1\n"))["Total"] == 1


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a\\\\b\t2\na\\b\t3\n", {"a\\\\b": 2, "a\\b": 3}),
        ("a\\\\b\t2\n\\x1b\t3\n", {"a\\\\b": 2, "\\x1b": 3}),
        ("ngram,count\n\\-1,2\n", {"\\-1": 2}),
        ('\\"a\t2\n"a\t3\n', {'\\"a': 2, '"a': 3}),
        ("<s>\t1\n</s>\t1\na\\\\b\t2\na\\b\t3\n", {"<s>": 1, "</s>": 1, "a\\\\b": 2, "a\\b": 3}),
        ("\\-1\t2\na\\\\b\t3\n", {"-1": 2, "a\\b": 3}),  # sorted lines of `ngramd count`
        ("a\ufeffb\t2\n\ufeffab\t3\n", {"a\ufeffb": 2, "ab": 3}),
        ("     12 1999\n      3 2000\n", {"1999": 12, "2000": 3}),
        ('"\t2\n"a"\t3\nb"\t4\n', {'"': 2, '"a"': 3, 'b"': 4}),
    ],
)
def test_distinct_words_of_a_count_file_stay_distinct(write_file, content, expected):
    assert read_counts(write_file(content)) == expected


def test_count_file_that_mixes_escapes_and_literal_backslashes_is_rejected(write_file, monkeypatch):
    monkeypatch.setattr(count_files, "BLOCK_CHARACTERS", 20)
    with pytest.raises(DataError, match="backslashes that are not its escapes"):
        read_counts(write_file("<s>\t1\n</s>\t1\na\\\\b\t2\n" + "the\t1\n" * 9 + "a\\b\t3\n"))


def test_sorted_counts_are_not_unescaped_in_part(write_file, monkeypatch):
    monkeypatch.setattr(count_files, "BLOCK_CHARACTERS", 20)
    with pytest.raises(DataError, match="backslashes that may be text"):
        read_counts(write_file("A\\\\b\t2\n" + "The\t1\n" * 9 + "\\=a\t3\n"))


def test_split_counts_are_not_unescaped_in_part(write_file, tmp_path):
    write_file("<s>\t1\n</s>\t1\nthe\t1\n", "xaa")
    write_file("a\\\\b\t2\n", "xab")
    with pytest.raises(DataError, match="xab has backslashes that may be text"):
        read_counts(tmp_path)
    write_file("<s>\t0\n</s>\t0\na\\\\b\t2\n", "xab")
    assert read_counts(tmp_path) == {"<s>": 1, "</s>": 1, "the": 1, "a\\b": 2}


def test_count_with_a_thousands_comma_is_not_two_cells(write_file):
    with pytest.raises(DataError, match=r"line 1: .* without thousands separators"):
        read_counts(write_file("the 2,700\nof 1,600\n"))


def test_first_ngram_that_resembles_a_comment_is_not_dropped(write_file):
    assert read_counts(write_file("# of\t5\nthe 7\nof 3\n")) == {"# of": 5, "the": 7, "of": 3}
    with pytest.raises(DataError, match="line 1 may be a comment or an n-gram"):
        read_counts(write_file("# of 5\nthe 7\n"))


WORDS = st.sampled_from(["Total", "word", "count", "```", "#", "sep=,", '"a"', "a\ufeff", "12"])


@settings(max_examples=40)
@given(st.lists(WORDS | st.text('\\=-"x1b,;\xa0\x1b', min_size=1, max_size=4), min_size=1))
def test_unigrams_of_ngramd_count_are_read_exactly(shared_directory, words):
    ngramd.count([" ".join(words)], output := io.BytesIO(), order=1)
    (path := shared_directory / "unigrams.tsv").write_bytes(output.getvalue())
    expected = {"<s>": 1, "</s>": 1} | {word: words.count(word) for word in words}
    assert word_list.read_words(path) == list(read_counts(path))
    assert read_counts(path) == expected or any("\xa0" in word for word in words)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("the 2,700\nNew York 6\n", [("the", 2700), ("New York", 6)]),
        ("the;2,5\nof;1,25\n", [("the", 2.5), ("of", 1.25)]),
        ("the\t0.125\nof\t\n", [("the", 0.125), ("of", None)]),
        ("the\t7.730\nof\t7.4\n", [("the", 7.73), ("of", 7.4)]),
        ("the;2.700\nof;6\n", [("the", 2700), ("of", 6)]),
        ("1 the\n2 of\n3 to\n", [("the", None), ("of", None), ("to", None)]),
        ('{"the": 27, "of": 6}', [("the", 27), ("of", 6)]),
        ('[["the",27],["of",6]]', [("the", 27), ("of", 6)]),
        ("apple\n1\n2\n", [("apple", None), ("1", None), ("2", None)]),
    ],
)
def test_word_entries_have_phrases_and_counts(write_file, content, expected):
    entries = word_list.read_word_entries(write_file(content))
    assert [(entry.text, entry.count) for entry in entries] == expected


@pytest.mark.parametrize(
    "content",
    [
        "okonkwo 12\nchinua achebe 7\n",
        "okonkwo\t12\nchinua achebe\t7\n",
        "word count\nokonkwo 12\nchinua achebe 7\n",
        "     12 okonkwo\n      7 chinua achebe\n",
        "rank,term,frequency\n1,okonkwo,12\n2,chinua achebe,7\n",
        '["okonkwo", "chinua achebe"]',
    ],
)
def test_words_to_add_exclude_their_counts(write_file, content):
    terms = read_terms(write_file(content))
    assert [term[:2] for term in terms] == [("okonkwo", ""), ("chinua achebe", "")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("okonkwo\nroute 66\n", ["okonkwo", "route 66"]),
        ('"route 66"\n"windows 11"\n', ["route 66", "windows 11"]),
        ("token\nokonkwo\n", ["token", "okonkwo"]),
        ("Words\nokonkwo\n", ["okonkwo"]),
        ("u s a\ni b m\n", ["u s a", "i b m"]),
        ("ferry F EH1 R IY0\ngull G AH1 L\n", ["ferry", "gull"]),
        ("a\n" * 100 + "b\tsmith\n", ["a"] * 100 + ["b"]),
    ],
)
def test_words_to_add_keep_their_phrases(write_file, content, expected):
    assert [term.text for term in read_terms(write_file(content))] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("route 66\nwindows 11\nokonkwo\n", "line 3: expected a count"),
        ("route 66\n", "line 1: the number after 'route'"),
        ("Gemini 4\nApollo 11\nApollo 12\n", "line 2: the number after 'Apollo'"),
        ("okonkwo\nroute 66\nwindows 11\n", "line 1: expected a count"),
        ("a\nb\ntoken\tsmith\nc\tjones\n", "line 3 may be a header or a word"),
        ("okonkwo\tsmith\numuofia\t12\n", "line 1 may be a header or a word"),
        ("a\t3\nb\t12\nokonkwo\tsmith\n", "line 3: expected a count"),
    ],
)
def test_ambiguous_words_to_add_are_rejected(write_file, content, message):
    with pytest.raises(DataError, match=message):
        read_terms(write_file(content))


@pytest.mark.parametrize(("content", "expected"), [("2031\t2020", "2020"), ("a\t\tsmith", "smith")])
def test_template_may_be_a_number_or_follow_several_tabs(write_file, content, expected):
    assert [term.template for term in read_terms(write_file(content))] == [expected]


def test_hunspell_dictionary_adds_its_word_forms_and_no_flags(write_file):
    write_file("SET UTF-8\nSFX S Y 1\nSFX S 0 s .\n", "names.aff")
    terms = read_terms(write_file("2\ngull/S\nokonkwo\n", "names.dic"))
    assert sorted(term.text for term in terms) == ["gull", "gulls", "okonkwo"]


def test_hunspell_dictionary_without_affixes_adds_its_stems(write_file):
    with pytest.warns(ngramd.NgramdWarning, match="inflected forms of 1 entries are not added"):
        terms = read_terms(write_file("2\ngull/S\nAC\\/DC\n", "names.dic"))
    assert [term.text for term in terms] == ["gull", "AC/DC"]


def test_parse_fields_returns_every_field(write_file, tmp_path):
    times = pyarrow.array([1], pyarrow.timestamp("ns"))
    table = pyarrow.table({"text": ["a"], "meta": pyarrow.StructArray.from_arrays([times], ["t"])})
    pyarrow.parquet.write_table(table, tmp_path / "d.parquet")
    for path, expected in [
        (write_file(",text,n,n,\n0,a,1,2,\n", "d.csv"), {"Unnamed.0": "0", "n": "1", "n.3": "2"}),
        (write_file('{"text": "a", "n": [1]}', "d.jsonl"), {"n": [1]}),
        (tmp_path / "d.parquet", {"meta": {"t": "1970-01-01 00:00:00.000000001"}}),
    ]:
        with open_record_file(path, TextRecord, RecordOptions()) as file:
            fields = file.parse_fields(next(file.read_rows()).items)
        assert msgspec.to_builtins(fields) == [{"text": "a"} | expected]
