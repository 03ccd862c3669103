"""The server's settings: a flag overrides an NGRAMD_<KEY> variable, which overrides the file."""

import difflib
import ipaddress
import re
import socket
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeAlias, get_args, get_origin

import msgspec
from msgspec import Meta

from ngramd.cache import CachePolicy
from ngramd.errors import NgramdError
from ngramd.schema.limits import Limit, Limits

VARIABLE_PREFIX = "NGRAMD_"
CONFIG_VARIABLE = "NGRAMD_CONFIG"
NON_SETTING_VARIABLES = (CONFIG_VARIABLE, "NGRAMD_TEST_DATA")
# Kubernetes gives every pod such variables for each service whose name starts with "ngramd".
SERVICE_LINK = re.compile(r"\w+_(SERVICE_(HOST|PORT\w*)=|PORT_\d+_(TCP|UDP)\w*=|PORT=(tcp|udp)://)")
ORIGIN = re.compile(r"\*|[a-z][a-z-]*://[\w.:-]+")  # Flask-CORS would read others as patterns
HOST_NAME = re.compile(r"[\w.-]+", re.ASCII)

Seconds: TypeAlias = Annotated[float, Meta(gt=0, le=86_400)]
ApiKey: TypeAlias = Annotated[str, Meta(pattern=r"\A[!-~]+\Z")]  # what a header can carry


class SettingsError(NgramdError):
    """An error for an invalid setting, which prevents the server from starting."""


class Settings(Limits, frozen=True, kw_only=True):
    """The server's settings and their defaults, which config/ngramd.toml documents."""

    models: tuple[str, ...] = ()
    error_model: str | tuple[str, ...] = ""
    dictionaries: tuple[str, ...] = ()
    prepare_spelling: bool = True
    bind: str = "127.0.0.1:8000"
    workers: Annotated[int, Meta(ge=0, le=1024)] = 0
    threads: Annotated[int, Meta(ge=1, le=1024)] = 2
    max_queued_requests: Annotated[int, Meta(ge=0, le=2**31)] = 256
    request_timeout_s: Seconds = 30.0
    keepalive_s: Annotated[int, Meta(ge=0, le=86_400)] = 5
    header_timeout_s: Seconds = 10.0
    body_timeout_s: Seconds = 30.0
    max_waiting_bytes: Limit = 128 * 2**20
    drain_s: Annotated[float, Meta(ge=0, le=3600)] = 1.0
    watch_interval_s: Seconds = 0.25
    access_log: bool = True
    metrics: bool = True

    api_keys: tuple[ApiKey, ...] = ()
    no_auth: bool = False
    trusted_hosts: tuple[str, ...] = ()
    cors_origins: tuple[str, ...] = ()

    cache_policy: CachePolicy = "auto"
    cache_memory_bytes: Limit = 32 * 2**20
    cache_value_bytes: Limit = 2**18
    cache_ttl_s: Annotated[int, Meta(ge=1, le=2**31)] = 3600
    redis_url: str = ""
    redis_timeout_s: Seconds = 0.02

    def __post_init__(self) -> None:
        if self.max_waiting_bytes < self.max_body_bytes:
            raise SettingsError(
                "max_waiting_bytes is less than max_body_bytes, so the largest bodies could never "
                "be served. Increase max_waiting_bytes or decrease max_body_bytes."
            )
        if not all(map(ORIGIN.fullmatch, self.cors_origins)):
            raise SettingsError(
                'cors_origins is invalid. Write each as "https://HOST[:PORT]" with no path, or "*".'
            )
        if not all(map(HOST_NAME.fullmatch, self.trusted_hosts)):
            raise SettingsError(
                'trusted_hosts is invalid. Write each as a host name, such as "lm.example.com", '
                "with no scheme, port or wildcard."
            )

    def assign_dictionaries(self) -> dict[str, list[str]]:
        """Return the paths of each model's dictionaries: those for all models, then its own."""
        paths = self._group_by_model(self.dictionaries, "dictionaries")
        return {name: paths[None] + own for name, own in paths.items() if name is not None}

    def assign_error_models(self) -> dict[str, str]:
        """Return the path of each model's own error model, or else of that for all models."""
        entries = [self.error_model] if isinstance(self.error_model, str) else self.error_model
        paths = self._group_by_model(filter(None, entries), "error_model")
        for name, own in paths.items():
            if len(own) > 1:
                raise SettingsError(
                    f"error_model has {len(own)} files for {name or 'all models'}. Keep one, or "
                    "write each as MODEL=FILE."
                )
        shared = paths.pop(None)
        return {str(name): (own or shared)[0] for name, own in paths.items() if own or shared}

    def _group_by_model(self, entries: Iterable[str], key: str) -> dict[str | None, list[str]]:
        """Return the paths in `entries`, each FILE or MODEL=FILE, by model name or under None."""
        names = [Path(path).stem for path in self.models]
        paths: dict[str | None, list[str]] = {name: [] for name in (None, *names)}
        for entry in entries:
            name = next((name for name in names if entry.startswith(f"{name}=")), None)
            if name is None and "=" in entry and not Path(entry).exists():
                raise SettingsError(
                    f"{key} has {entry!r}, which is neither a file nor MODEL=FILE. The models are: "
                    f"{', '.join(names)}."
                )
            paths[name].append(entry if name is None else entry[len(name) + 1 :])
        return paths

    def __repr__(self) -> str:
        return "Settings(...)"  # api_keys and redis_url are secrets


class Address(NamedTuple):
    """The address to listen on."""

    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if self.ip.version == 6 else f"{self.ip}:{self.port}"

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if self.ip.version == 6 else socket.AF_INET

    @classmethod
    def from_bind(cls, bind: str) -> Self:
        """Return the address that `bind`, written as HOST:PORT, names. IPv4 is preferred."""
        host, colon, port = bind.rpartition(":")
        if not (colon and port.isdecimal() and int(port) < 2**16):
            raise SettingsError(f"bind is {bind!r}. Write it as HOST:PORT, like 127.0.0.1:8000.")
        try:
            entries = socket.getaddrinfo(host.strip("[]") or "0.0.0.0", None)
        except (OSError, UnicodeError):
            raise SettingsError(f"bind names the host {host!r}, which is unknown.") from None
        ips = [ipaddress.ip_address(entry[4][0]) for entry in entries]
        return cls(min(ips, key=lambda ip: ip.version), int(port))


SETTING_TYPES = {field.name: field.type for field in msgspec.structs.fields(Settings)}


def load_settings(
    flags: Mapping[str, object], environment: Mapping[str, str], config: Path | None = None
) -> Settings:
    """Return the settings from the file `config`, then `environment`, then `flags`.

    A flag that is None and a variable that is empty count as unset.
    """
    if config is None and environment.get(CONFIG_VARIABLE):
        config = Path(environment[CONFIG_VARIABLE])
    values = dict(read_config_file(config)) if config else {}
    values.update(read_environment(environment))
    for key, value in flags.items():
        if value is not None:
            values[key] = convert_setting(key, value, f"--{key.replace('_', '-')}")
    return Settings(**values)


def read_config_file(path: Path) -> Iterator[tuple[str, Any]]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise SettingsError(f"The config file {path} is not valid TOML: {error}.") from None
    for key, value in table.items():
        yield key, convert_setting(key, value, f"{key} in {path}")


def read_environment(environment: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    for name, text in environment.items():
        is_setting = name.startswith(VARIABLE_PREFIX) and not SERVICE_LINK.match(f"{name}={text}")
        if is_setting and text and name not in NON_SETTING_VARIABLES:
            key = name.removeprefix(VARIABLE_PREFIX).lower()
            value: object = text
            is_per_model = key == "error_model" and "=" in text
            if is_per_model or get_origin(SETTING_TYPES.get(key)) is tuple:
                value = [part.strip() for part in text.split(",") if part.strip()]
            yield key, convert_setting(key, value, name, strict=False)


def convert_setting(key: str, value: object, source: str, strict: bool = True) -> Any:
    """Return `value` as the type of the setting `key`. Errors name `source`, never a secret."""
    if key not in SETTING_TYPES:
        matches = difflib.get_close_matches(key, SETTING_TYPES, n=1)
        remedy = f"Did you mean {matches[0]}?" if matches else "Remove it."
        raise SettingsError(f"{source} is not a setting. {remedy}")
    try:
        return msgspec.convert(value, SETTING_TYPES[key], strict=strict)
    except msgspec.ValidationError as error:
        policies = ", ".join(get_args(CachePolicy))
        reason = f"Expected one of {policies}" if SETTING_TYPES[key] is CachePolicy else error
        raise SettingsError(f"{source} is invalid. {reason}.") from None
