import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ngramd.server.settings import SETTING_TYPES, Settings, SettingsError, load_settings

DEFAULT_CONFIG_PATH = Path(__file__).parents[3] / "config/ngramd.toml"


def test_config_file_lists_every_default():
    assert tomllib.loads(DEFAULT_CONFIG_PATH.read_text()).keys() == SETTING_TYPES.keys()
    assert load_settings({}, {}, DEFAULT_CONFIG_PATH) == Settings()


def test_flag_overrides_variable_and_variable_overrides_file(tmp_path):
    config = tmp_path / "ngramd.toml"
    config.write_text("workers = 1\nthreads = 1\nmax_texts = 1")
    environment = {
        "NGRAMD_CONFIG": str(config),
        "NGRAMD_WORKERS": "2",
        "NGRAMD_THREADS": "2",
        "NGRAMD_MAX_TEXTS": "",
    }
    settings = load_settings({"workers": 3, "threads": None}, environment)
    assert (settings.workers, settings.threads, settings.max_texts) == (3, 2, 1)


def test_variables_are_parsed_as_lists_and_booleans():
    settings = load_settings({}, {"NGRAMD_API_KEYS": "s3cret, 2,", "NGRAMD_NO_AUTH": "true"})
    assert (settings.api_keys, settings.no_auth) == (("s3cret", "2"), True)
    assert "s3cret" not in repr(settings)


def test_kubernetes_service_variables_are_ignored():
    environment = {
        "NGRAMD_SERVICE_HOST": "10.0.0.1",
        "NGRAMD_PORT": "tcp://10.0.0.1:80",
        "NGRAMD_REDIS_PORT_6379_TCP_PROTO": "tcp",
    }
    assert load_settings({}, environment) == Settings()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("NGRAMD_WROKERS", "2", "NGRAMD_WROKERS is not a setting. Did you mean workers"),
        ("NGRAMD_PORT", "8000", "NGRAMD_PORT is not a setting"),
        ("NGRAMD_WORKERS", "two", "NGRAMD_WORKERS is invalid"),
        ("NGRAMD_MAX_TEXTS", "0", "NGRAMD_MAX_TEXTS is invalid"),
        ("NGRAMD_BODY_TIMEOUT_S", "nan", "NGRAMD_BODY_TIMEOUT_S is invalid"),
        ("NGRAMD_CACHE_POLICY", "on", "auto, always, off"),
        ("NGRAMD_API_KEYS", "s3cret with spaces", "NGRAMD_API_KEYS is invalid"),
        ("NGRAMD_MAX_WAITING_BYTES", "1000", "max_waiting_bytes is less than max_body_bytes"),
        ("NGRAMD_TRUSTED_HOSTS", "https://lm.example.com", "trusted_hosts is invalid"),
        ("NGRAMD_CONFIG", "absent.toml", "Cannot read the config file absent.toml"),
    ],
)
def test_invalid_variable_is_named_in_the_error(name, value, message):
    with pytest.raises(SettingsError, match=message) as raised:
        load_settings({}, {name: value})
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colour = 1", "colour in .* is not a setting"),
        ('workers = "2"', "workers in .* is invalid"),
        ('api_keys = [""]', "api_keys in .* is invalid"),
        ("workers =", "not valid TOML"),
    ],
)
def test_invalid_config_key_is_named_in_the_error(tmp_path, text, message):
    config = tmp_path / "ngramd.toml"
    config.write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_settings({}, {}, config)


@pytest.mark.parametrize(
    ("module", "slow_packages"),
    [
        ("ngramd.cli.commands.serve", {"flask", "marshmallow", "numpy", "numba"}),
        ("ngramd.api.schemas", {"flask", "numba"}),
    ],
)
def test_module_does_not_import_slow_packages(module, slow_packages):
    script = f"import sys, {module}; print(*sys.modules)"
    assert not slow_packages & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )
