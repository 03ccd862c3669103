"""Each format's signs, log base and layout, against values worked by hand."""

import gzip
import itertools
import math
from typing import get_args

import msgspec
import pytest

import ngramd
from ngramd.schema.list_files import ListFormat

WORDS = "<eps> 0\nthe 1\nboat 2\nriver 3\n"
SLF = """VERSION=1.0
UTTERANCE=data/utt1.mfc
base=10 lmscale=2.0 wdpenalty=-0.5 # a comment
N=4 L=4
I=0 t=0.00 W=!NULL
I=1 t=0.25 W=\\'tis
I=2 t=0.25 W="caf\\303\\251"
I=3 t=0.50 W=!SENT_END
J=0 S=0 E=1 a=-1 l=-2
J=1 S=0 E=2 a=-3
J=2 S=1 E=3
J=3 S=2 E=3
"""


@pytest.fixture
def write_files(tmp_path):
    """A function that writes a mapping of relative paths to contents, and returns the root."""

    def write_contents(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        return tmp_path

    return write_contents


@pytest.fixture
def read_text(write_files):
    """A function that returns the lists of one file, given its content and format."""

    def read_content(content, list_format, words=None, **options):
        root = write_files({"input": content, "words.txt": words or ""})
        options |= {"words": root / "words.txt"} if words else {}
        return ngramd.read_lists(root / "input", format=list_format, **options)

    return read_content


def list_candidates(item):
    return [(c.text, c.scores or c.score) for c in item.candidates]


def list_arcs(item):
    return [(arc.from_, arc.to, arc.text, *arc.scores.values()) for arc in item.lattice.arcs]


def test_kaldi_nbest_negates_costs_and_groups_by_utterance_in_rank_order(write_files):
    root = write_files(
        {
            "archives.10/words_text": "a-b-10 the river\na-b-2 \na-b-1 the boat\n",
            "archives.10/acwt": "a-b-1 10.5\na-b-2 Infinity\na-b-10 -3\n",
            "archives.10/lmwt.withlm": "a-b-1 1\na-b-2 2\na-b-10 3\n",
            "archives.2/words_text": "c-1 boat\n",
            "archives.2/ac_cost": "c-1 1\n",
            "archives.2/lm_cost": "c-1 2\n",
            "references": "a-b THE BOAT\nc\nd unused\n",
            "utt2spk": "a-b s\nc s\n",
        }
    )
    options = {"references": root / "references", "documents": root / "utt2spk"}
    first, second = ngramd.read_lists(root, format="kaldi-nbest", **options)
    assert (first.id, first.reference, first.document) == ("c", "", "s")
    assert (second.id, second.reference) == ("a-b", "THE BOAT")
    assert list_candidates(second) == [
        ("the boat", {"acoustic": -10.5, "graph": -1}),
        ("", {"acoustic": -math.inf, "graph": -2}),
        ("the river", {"acoustic": 3, "graph": -3}),
    ]


def test_kaldi_nbest_reads_given_cost_files_and_symbol_table(write_files, read_text):
    costs = {"rnn": write_files({"rnn": "u-1 4\n"}) / "rnn"}
    [item] = read_text("u-1 1 2\n", "kaldi-nbest", WORDS, costs=costs)
    assert list_candidates(item) == [("the boat", {"rnn": -4})]
    with pytest.raises(ngramd.DataError, match=r"line 1: .*rnn has no line for 'u-2'"):
        read_text("u-1 the\nu-2 boat\n", "kaldi-nbest", costs=costs)


def test_espnet_reads_tensors_of_every_job_and_rank(write_files):
    root = write_files(
        {
            "logdir/output.1/1best_recog/text": "u THE BOAT\nv \n",
            "logdir/output.1/1best_recog/score": "u tensor(-1.5)\nv tensor(-2., device='cuda:0')\n",
            "logdir/output.1/10best_recog/text": "u RIVER\n",
            "logdir/output.1/10best_recog/score": "u tensor(-inf)\n",
            "logdir/output.1/2best_recog/text": "u BOAT\n",
            "logdir/output.1/2best_recog/score": "u -2.5e+00\n",
            "logdir/output.2/1best_recog/text": "w THE\n",
            "logdir/output.2/1best_recog/score": "w 0.0\n",
        }
    )
    assert {i.id: list_candidates(i) for i in ngramd.read_lists(root, format="espnet")} == {
        "u": [("THE BOAT", -1.5), ("BOAT", -2.5), ("RIVER", -math.inf)],
        "v": [("", -2)],
        "w": [("THE", 0)],
    }


@pytest.mark.parametrize(
    "references",
    [
        "u the boat\nv boat\n",
        '{"audio_filepath": "a/u.wav", "text": "the boat"}\n{"id": "v", "text": "boat"}\n',
    ],
)
def test_nemo_infers_beam_size_from_references(write_files, read_text, references):
    path = write_files({"references": references}) / "references"
    first, second = read_text('the "boat\t-1\n\t-2\nboat\t-3\nriver\t-4\n', "nemo", references=path)
    assert (first.id, first.reference, second.id) == ("u", "the boat", "v")
    assert list_candidates(first) == [('the "boat', -1), ("", -2)]
    with pytest.raises(ngramd.DataError, match="3 lines, which is not 1 for each of 2"):
        read_text("a\t-1\n" * 3, "nemo", references=path)


def test_slf_converts_base_applies_scales_and_takes_words_from_nodes(read_text):
    [item] = read_text(SLF, "slf")
    assert (item.id, item.lattice.start, item.lattice.end) == ("utt1", 0, 3)
    assert list_arcs(item) == [
        (0, 1, "'tis", -math.log(10), -4 * math.log(10)),
        (0, 2, "café", -3 * math.log(10)),
        (1, 3, ""),
        (2, 3, ""),
    ]
    assert [arc.score for arc in item.lattice.arcs] == [-0.5, -0.5, 0, 0]


def test_slf_reads_long_names_probabilities_and_a_word_on_the_start_node(tmp_path, arpa_model):
    lattice = "base=0\nstart=1\nend=0\nNODES=2 LINKS=1\nI=0\nI=1 WORD=the\n"
    lattice += "J=0 START=1 END=0 WORD=boat acoustic=0.5\n"
    (tmp_path / "u.1.lat.gz").write_bytes(gzip.compress((lattice * 2).encode()))
    lists = ngramd.read_lists(tmp_path, format="slf")
    assert [item.id for item in lists] == ["u.1", "u.1"]
    [path] = arpa_model.decode_batch(lists, lm_weight=0).results[0].ranking
    assert (path.text, path.total) == ("the boat", math.log(0.5))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("u \n5\t1\tthe\t1,20,4_4\n1 2 <eps>\n1 0.5,3,\n2\n\nempty \n\n", None),
        ("u\n5 1 1 1,20,\n1 2 0\n1 0.5,3,7\n2\n\nempty\n", WORDS),
        ("u\n5 1 77 1 1,20\n1 2 78 0\n1 0.5,3\n2\n\nempty\n", WORDS),
    ],
)
def test_kaldi_lattice_negates_graph_and_acoustic_costs_and_joins_final_states(
    read_text, content, words
):
    item, empty = read_text(content, "kaldi-lattice", words)
    assert (item.id, item.lattice.start, item.lattice.end, empty.slots) == ("u", 5, -1, [])
    assert list_arcs(item) == [
        (5, 1, "the", -20, -1),
        (1, 2, "", 0, 0),
        (1, -1, "", -3, -0.5),
        (2, -1, "", 0, 0),
    ]


def test_kaldi_sausage_scores_are_log_posteriors(read_text):
    item, empty = read_text("u [ 1 1 ] [ 2 0.75 0 0.25 3 0 ] \nv \n", "kaldi-sausage", WORDS)
    assert [[msgspec.structs.astuple(choice)[:2] for choice in slot] for slot in item.slots] == [
        [("the", 0)],
        [("boat", math.log(0.75)), ("", math.log(0.25)), ("river", -math.inf)],
    ]
    assert empty.slots == []


@pytest.mark.parametrize(
    ("list_format", "content", "expected_message"),
    [
        ("kaldi-nbest", "u-1 boat\n", "no file of acoustic costs"),
        ("kaldi-nbest", "u-1 boat\nu-1 the\n", "line 2: the id 'u-1' is also on line 1"),
        ("espnet", "u boat\n", "no directory called 1best_recog"),
        ("nemo", "boat\t-1\n", "does not delimit its utterances"),
        ("slf", SLF[: SLF.index("J=3")], "has 3 links, but its header has L=4"),
        ("slf", SLF.replace("a=-3", "a=-3,5"), "line 10: expected a number, got '-3,5'"),
        ("slf", SLF.replace("a=-3", "a=nan"), "line 10: 'nan' is not a valid score"),
        ("slf", SLF.replace("J=1 S=0", "J=1 S=7"), "expected one start node, found 2"),
        ("slf", "SUBLAT=a\n" + SLF, "sub-lattices are not supported"),
        ("slf", "the boat\n", "line 1: expected a field"),
        ("kaldi-lattice", "u\n0 1 2 1,2,\n1\n", "line 1: the words are integer ids"),
        ("kaldi-lattice", "u\n0 1 boat 1,2,\n", "has no final state"),
        ("kaldi-lattice", "u\n0 1 boat 1.5\n1\n", "line 2: expected graph_cost,acoustic_cost"),
        ("kaldi-lattice", "0 1 boat\n1\n", "expected an utterance id alone"),
        ("kaldi-sausage", "u [ boat 1 ] [ the 0.5", "as slot 2"),
        ("kaldi-sausage", "u [ boat -0.5 ]", "expected a probability"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_file_raises_data_error_with_its_cause(
    read_text, list_format, content, expected_message
):
    with pytest.raises(ngramd.DataError, match=expected_message):
        read_text(content, list_format)


def test_invalid_list_is_skipped_with_a_warning(read_text):
    with pytest.warns(ngramd.NgramdWarning, match="Skipped 1 invalid record.*line 1"):
        [item] = read_text("u [ 9 1 ]\nv [ 1 1 ]\n", "kaldi-sausage", WORDS, on_error="skip")
    assert item.id == "v"


def test_list_without_a_reference_warns(write_files, read_text):
    path = write_files({"references": "v boat\n"}) / "references"
    with pytest.warns(ngramd.NgramdWarning, match="no reference for 1 of the lists.*'u'"):
        read_text("u [ the 1 ]\nv [ the 1 ]\n", "kaldi-sausage", references=path)


def test_empty_references_are_rejected(write_files, read_text):
    with pytest.raises(ngramd.DataError, match="references is empty"):
        read_text("u\n", "kaldi-sausage", references=write_files({"references": ""}) / "references")


def test_option_of_another_format_raises_input_error(read_text):
    with pytest.raises(ngramd.InputError, match='beam_size requires format="nemo"'):
        read_text("", "slf", beam_size=2)


@pytest.fixture
def read_kaldi_keys(write_files):
    """A function that returns each list's candidate ids, for an archive with the given keys."""

    def read_archive(keys, reference_ids=""):
        costs = "".join(f"{key} 1\n" for key in keys.split())
        references = "\n".join(reference_ids.split())
        files = {"text": costs.replace(" 1", " boat"), "acwt": costs, "lmwt": costs}
        root = write_files(files | {"references": references})
        options = {"references": root / "references"} if references else {}
        lists = ngramd.read_lists(root, format="kaldi-nbest", **options)
        return {item.id: [candidate.id for candidate in item.candidates] for item in lists}

    return read_archive


@pytest.mark.parametrize(
    ("keys", "reference_ids"),
    [
        ("84-121123-0000 84-121123-0001", ""),
        ("sw-A_98-100156 sw-A_98-100157 utt", ""),
        ("speaker-1 speaker-2", "speaker-1 speaker-2"),
    ],
)
def test_kaldi_one_best_ids_are_not_read_as_ranks(read_kaldi_keys, keys, reference_ids):
    assert read_kaldi_keys(keys, reference_ids) == {key: [key] for key in keys.split()}


def test_kaldi_ranks_that_do_not_start_at_one_need_the_references(read_kaldi_keys):
    assert read_kaldi_keys("u-0 u-1", "u") == {"u": ["u-0", "u-1"]}
    with pytest.raises(ngramd.DataError, match="line 1: 'u-0' may be an id with or without a rank"):
        read_kaldi_keys("u-0 u-1")


@pytest.mark.parametrize(
    ("list_format", "files"),
    [
        ("kaldi-nbest", {"text": "u-1 boat\n", "acwt": "u-1 50\n", "lmwt": "u-1 2\n"}),
        ("kaldi-lattice", {"lattices": "u\n0 1 boat 2,50,\n1\n"}),
    ],
)
def test_kaldi_acoustic_scale_is_a_default_that_is_applied_once(
    write_files, arpa_model, list_format, files
):
    lists = ngramd.read_lists(write_files(files), format=list_format)
    method = arpa_model.rank_batch if list_format == "kaldi-nbest" else arpa_model.decode_batch
    for weights, expected_total in [
        (None, -7),
        ({"acoustic": 0.1}, -7),
        ({"graph": 3}, -11),
        ({"acoustic": 1, "graph": 3}, -56),
    ]:
        [result] = method(lists, lm_weight=0, score_weights=weights).results
        assert result.ranking[0].total == pytest.approx(expected_total)
    lists[0].reference = "boat"
    assert arpa_model.tune(lists).score_weights["acoustic"] == 0.1


KALDI_ARCHIVE = {"1/words_text": "u-1 a\n", "1/acwt": "u-1 1\n", "1/lmwt": "u-1 1\n"}
ESPNET_JOB = {"1best_recog/text": "u a\n", "1best_recog/score": "u -1\n"}


@pytest.mark.parametrize(
    ("list_format", "files", "expected_message"),
    [
        *[(name, {}, "has no") for name in get_args(ListFormat)],
        ("kaldi-lattice", {"a": "u\n0\n", "b": ""}, "b, line 1: the file has no utterance"),
        ("kaldi-lattice", {"a": "u\n0 1 a\n0 2 b\n1\n"}, "no line for its state 2"),
        ("kaldi-sausage", {"a": "u [ a 75 ]\n"}, "expected a posterior of at most 1"),
        ("kaldi-nbest", KALDI_ARCHIVE | {"1/lmwt": "u-1 1\nu-2 1\n"}, "words_text lacks 'u-2'"),
        ("kaldi-nbest", KALDI_ARCHIVE | {"2/words_text": "v-1 a\n"}, "no file of acoustic costs"),
        ("kaldi-nbest", KALDI_ARCHIVE | {"2/acwt": "v-1 1\n"}, "2 has costs but no file called"),
        ("espnet", {"2best_recog/text": "u a\n"}, "no directory 1best_recog"),
        ("espnet", {"1best_recog/text": "u a\n"}, "has no file called score"),
        (
            "espnet",
            ESPNET_JOB | {"2best_recog/text": "", "2best_recog/score": "u -2\n"},
            "text lacks 'u'",
        ),
    ],
)
def test_empty_or_incomplete_directory_is_rejected(
    write_files, list_format, files, expected_message
):
    with pytest.raises(ngramd.DataError, match=expected_message):
        ngramd.read_lists(write_files(files), format=list_format)


def test_symbol_table_with_a_repeated_id_is_rejected(read_text):
    with pytest.raises(ngramd.DataError, match="line 5: the id 2 also belongs to 'boat'"):
        read_text("u [ 2 1 ]\n", "kaldi-sausage", WORDS + "goat 2\n")


BEAMS = [["the boat sank", "the boat sang", "a boat sank"], ["good morning"]]


@pytest.fixture
def read_beams(write_files, read_text):
    """A function that returns the texts of each list, for the given beams and their scores."""

    def read_content(beams, scores, has_references=True, **options):
        if has_references:
            references = "".join(f"u{index} {beam[0]}\n" for index, beam in enumerate(beams))
            options["references"] = write_files({"references": references}) / "references"
        pairs = zip(itertools.chain(*beams), scores, strict=True)
        content = "".join(f"{text}\t{score}\n" for text, score in pairs)
        return [[c.text for c in item.candidates] for item in read_text(content, "nemo", **options)]

    return read_content


@pytest.mark.parametrize(
    ("beams", "scores"),
    [
        (BEAMS, [-1, -2, -3, -1]),
        (BEAMS[::-1], [-2, -1, -2, -3]),
        ([BEAMS[0][:2], BEAMS[1]], [-1, -2, -1]),
        # A transducer's beam is sorted by score per token, so a score may rise inside it.
        ([BEAMS[0][:2], ["good morning", "good mourning"]], [-2, -1, -5, -6]),
    ],
)
def test_nemo_beams_are_divided_where_scores_and_references_agree(read_beams, beams, scores):
    assert read_beams(beams, scores) == beams


@pytest.mark.parametrize(
    ("scores", "options"),
    [
        ([-1, -2, -3, -4], {}),
        ([-1, -2, -3, -1], {"beam_size": 2}),
        ([-1, -2, -3, -1], {"beam_size": 2, "has_references": False}),
    ],
)
def test_nemo_uneven_beams_that_cannot_be_divided_are_rejected(read_beams, scores, options):
    with pytest.raises(ngramd.DataError, match="uneven length"):
        read_beams(BEAMS, scores, **options)


def test_json_score_under_another_name_is_reported(read_text):
    with pytest.warns(ngramd.NgramdWarning, match="'avg_logprob' in 2 of the lists is no part"):
        read_text('{"candidates": [{"text": "a", "avg_logprob": -1}]}\n' * 2, "jsonl")


@pytest.mark.parametrize("symbols", [["the", "<eps>", "boat"], [*"the", "<space>", *"boat"]])
@pytest.mark.parametrize(
    ("list_format", "header", "arc", "footer"),
    [
        ("kaldi-lattice", "u\n", "{0} {1} {2} 0,0,\n", "{0}\n"),
        ("kaldi-sausage", "u ", "[ {2} 1 ] ", ""),
        ("slf", "L={0}\n", "J={0} S={0} E={1} W={2}\n", ""),
    ],
)
def test_model_of_characters_decodes_lattices_of_words_and_of_characters(
    read_text, train, symbols, list_format, header, arc, footer
):
    model = train(["the boat"], tokenizer="characters", smoothing="witten-bell")
    arcs = "".join(arc.format(node, node + 1, symbol) for node, symbol in enumerate(symbols))
    lists = read_text(header.format(len(symbols)) + arcs + footer.format(len(symbols)), list_format)
    [path] = model.decode_batch(lists).results[0].ranking
    assert path.text == "the boat"
    assert path.log_probability == pytest.approx(model.log_probability("the boat"))


def test_binary_kaldi_lattice_is_rejected_with_the_command_that_converts_it(tmp_path):
    path = tmp_path / "lat.1.gz"
    path.write_bytes(gzip.compress(b"u \xd6\xfd\xb2~\x06\0\0\0vector"))
    with pytest.raises(ngramd.DataError, match="lattice-copy"):
        ngramd.read_lists(path, format="kaldi-lattice")


def test_kaldi_ids_whose_numbers_have_a_gap_are_not_merged(read_kaldi_keys):
    with pytest.raises(ngramd.DataError, match="'speaker-5' may be an id"):
        read_kaldi_keys("speaker-1 speaker-5")


@pytest.mark.parametrize(
    "texts",
    [
        ["we need it", "we knead it", "we need at", "the nation"],
        ["the nation", "we need it", "we need at", "we knead it"],
    ],
)
def test_nemo_uneven_beams_with_falling_scores_are_rejected_without_references(read_text, texts):
    content = "".join(f"{text}\t{-index}\n" for index, text in enumerate(texts))
    with pytest.raises(ngramd.DataError, match="uneven length"):
        read_text(content, "nemo", beam_size=2)
