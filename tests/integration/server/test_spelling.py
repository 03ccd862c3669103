"""The dictionaries, the error model and the correction index of each served model."""

import shutil
from pathlib import Path

import msgspec
import pytest

import ngramd
from ngramd.api.app import create_app
from ngramd.compilation.workloads import run_model_workload
from ngramd.server.service import Service
from ngramd.server.settings import Settings, SettingsError, load_settings
from ngramd.spelling.word_index import WordIndex
from tests.servers import TIMEOUT_S, wait_until

ERROR_MODEL = Path(__file__).parents[2] / "fixtures/error_model_v1/fitted-weights.json"
TEXT = "The baot drifts slowly. The rivver bends. The zor-\nblat drifts. The quib-\nnex bends."


@pytest.fixture
def models(arpa_model, tmp_path):
    """Return two equal models, so that only their resources can make their results differ."""
    return [ngramd.load(shutil.copy(arpa_model.path, tmp_path / f"{name}.ngram")) for name in "ab"]


@pytest.fixture
def dictionaries(tmp_path):
    (tmp_path / "first.txt").write_text("baot\nzorblat\n")
    (tmp_path / "second.txt").write_text("rivver\nquibnex\n")
    return [tmp_path / "first.txt", tmp_path / "second.txt"]


def correct_in_library(model, **resources):
    return msgspec.to_builtins(model.correct(TEXT, **resources))


def test_each_resource_changes_the_result(models, dictionaries):
    """The other tests compare with the library, which proves nothing unless this holds."""
    options = [{}, {"error_model": ERROR_MODEL}, {"dictionaries": dictionaries}]
    options += [{"dictionaries": [path]} for path in dictionaries]
    assert len({str(correct_in_library(models[0], **resources)) for resources in options}) == 5


def test_each_model_keeps_its_own_resources_after_a_swap(serve, models, dictionaries, tmp_path):
    first, second = models
    shared, own = dictionaries
    flags = [
        "--dictionary",
        shared,
        "--dictionary",
        f"b={own}",
        "--error-model",
        f"b={ERROR_MODEL}",
    ]
    server = serve(first.path, second.path, *flags, watch_interval_s=0.01)
    resources = {"dictionaries": dictionaries, "error_model": ERROR_MODEL}

    def correct_on_server(model):
        return server.post("/v1/correct", text=TEXT, model=model).json

    assert correct_on_server("a") == correct_in_library(first, dictionaries=[shared])
    assert correct_on_server("b") == correct_in_library(second, **resources)
    completions = msgspec.to_builtins(second.complete("the", prefix="baot", **resources))
    assert server.post("/v1/complete", model="b", context="the", prefix="baot").json == completions

    swapped = ngramd.train(["the boat drifts slowly", "the river bends"] * 9, second.path)
    wait_until(lambda: server.find_log_entries("Serving the new file"))
    assert correct_on_server("b") == correct_in_library(swapped, **resources)


@pytest.mark.parametrize(
    ("weights", "dictionary_count", "error_model"),
    [([0.3, 0.7], 2, ERROR_MODEL), ([0.7, 0.3], 2, None), ([1, 0], 1, None)],
)
def test_mixture_has_all_dictionaries_and_the_heaviest_error_model(
    models, dictionaries, weights, dictionary_count, error_model
):
    by_model = {"a": dictionaries[:1], "b": dictionaries[1:]}
    client = create_app(models, dictionaries=by_model, error_model={"b": ERROR_MODEL}).test_client()
    body = {"text": TEXT, "model": dict(zip("ab", weights, strict=True))}
    resources = {"dictionaries": dictionaries[:dictionary_count], "error_model": error_model}
    expected = correct_in_library(ngramd.mix(models, weights), **resources)
    assert client.post("/v1/correct", json=body).json == expected


def test_create_app_applies_plain_values_to_all_models(models, dictionaries):
    resources = {"dictionaries": dictionaries, "error_model": str(ERROR_MODEL)}
    client = create_app(models, **resources).test_client()
    for model in models:
        response = client.post("/v1/correct", json={"text": TEXT, "model": model.name})
        assert response.json == correct_in_library(model, **resources)
    with pytest.raises(ngramd.InputError, match="'c', which is not served"):
        create_app(models, dictionaries={"c": dictionaries})


def test_settings_assign_files_to_models(tmp_path):
    config = tmp_path / "ngramd.toml"
    config.write_text(
        'models = ["x/a.ngram", "b.ngram"]\nerror_model = "all.json"\n'
        'dictionaries = ["b=de.dic", "names.txt"]'
    )
    settings = load_settings({}, {}, config)
    assert settings.assign_dictionaries() == {"a": ["names.txt"], "b": ["names.txt", "de.dic"]}
    assert settings.assign_error_models() == {"a": "all.json", "b": "all.json"}
    for value, expected in [
        ("b=ocr.json", {"b": "ocr.json"}),
        ("b=ocr.json, all.json", {"a": "all.json", "b": "ocr.json"}),
        ("x,y.json", {"a": "x,y.json", "b": "x,y.json"}),
    ]:
        settings = load_settings({}, {"NGRAMD_ERROR_MODEL": value}, config)
        assert settings.assign_error_models() == expected


def test_equals_sign_is_part_of_an_existing_path_and_otherwise_names_a_model(tmp_path):
    path = tmp_path / "run=3.json"
    settings = Settings(models=("a.ngram",), error_model=str(path))
    with pytest.raises(SettingsError, match="neither a file nor MODEL=FILE"):
        settings.assign_error_models()
    path.touch()
    assert settings.assign_error_models() == {"a": str(path)}
    with pytest.raises(SettingsError, match="2 files for a"):
        Settings(models=("a.ngram",), error_model=("a=1", "a=2")).assign_error_models()


def test_missing_dictionary_stops_the_server_with_one_line(serve, models):
    server = serve(models[0].path, "--dictionary", "absent.dic", wait=False)
    assert server.process.wait(TIMEOUT_S) != 0
    [line] = server.log.splitlines()
    assert "absent.dic" in line


@pytest.fixture
def built_indexes(monkeypatch):
    """Return a list that gets an item whenever a correction index is constructed."""
    calls, construct_index = [], WordIndex.__init__

    def record_call(*arguments, **options):
        calls.append(None)
        construct_index(*arguments, **options)

    monkeypatch.setattr(WordIndex, "__init__", record_call)
    return calls


@pytest.mark.parametrize("is_prepared", [True, False])
def test_no_request_builds_the_index_of_a_prepared_model(
    models, dictionaries, built_indexes, is_prepared
):
    settings = Settings(
        models=(str(models[0].path),),
        dictionaries=(str(dictionaries[0]),),
        prepare_spelling=is_prepared,
    )
    run_model_workload(settings.models)  # with a kernel missing, a worker would build the index
    built_indexes.clear()
    service = Service(settings, 1)
    service.kernels.prepare_master()
    client = service.app.test_client()
    assert bool(built_indexes) == is_prepared
    built_indexes.clear()
    assert client.post("/v1/correct", json={"text": TEXT}).status_code == 200
    assert client.post("/v1/complete", json={"prefix": "bo"}).status_code == 200
    assert bool(built_indexes) != is_prepared


def test_mixture_builds_its_index_once(models, built_indexes):
    client = create_app(models).test_client()
    body = {"text": TEXT, "model": {"a": 0.5, "b": 0.5}}
    assert client.post("/v1/correct", json=body).status_code == 200
    built_indexes.clear()
    assert client.post("/v1/correct", json=body).status_code == 200
    assert not built_indexes


@pytest.mark.parametrize(
    "corrupt", [lambda content: content[:100], lambda content: content[:-9] + b"?" * 9]
)
def test_corrupt_index_is_rebuilt(serve, models, tmp_path, monkeypatch, corrupt):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    server = serve(models[0].path, prepare_spelling=False)  # so that a worker stores the index
    expected = server.post("/v1/correct", text=TEXT)
    [path] = tmp_path.glob("ngramd-*/*.trie")
    path.write_bytes(corrupt(path.read_bytes()))
    [worker] = server.workers
    worker.kill()
    wait_until(lambda: server.workers not in ([], [worker]))
    response = server.post("/v1/correct", text=TEXT)
    assert (response.status, response.body) == (200, expected.body)
