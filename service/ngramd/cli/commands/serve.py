"""The command that runs the HTTP server: serve."""

import os
from pathlib import Path
from typing import get_args

import click

from ngramd.cache import CachePolicy


@click.command("serve")
@click.argument("models", metavar="MODEL...", nargs=-1)
@click.option("--bind", metavar="HOST:PORT", help="The listen address.  [default: 127.0.0.1:8000]")
@click.option("--workers", type=int, help="Worker processes.  [default: one per core, up to 8]")
@click.option("--redis-url", metavar="URL", help="Cache in this Redis, not in each worker.")
@click.option(
    "--cache-policy",
    type=click.Choice(get_args(CachePolicy)),
    help="What to cache.  [default: auto]",
)
@click.option(
    "--no-auth", is_flag=True, help="Without API keys, allow any address, Host and Origin."
)
@click.option(
    "--dictionary",
    "dictionaries",
    metavar="[MODEL=]FILE",
    multiple=True,
    help="A Hunspell .dic, a word list or a frequency list, for one model or for all. Repeatable.",
)
@click.option(
    "--error-model",
    metavar="[MODEL=]FILE",
    multiple=True,
    help="A file written by train-errors, for one model or for all. Repeatable.",
)
@click.option("--config", type=click.Path(path_type=Path), help="A TOML file of settings.")
def serve_models(no_auth: bool, config: Path | None, **flags: object) -> None:
    """Serve models over HTTP, each under its file's stem.

    The first model is the default. Every setting is also a key in the config file and a variable
    NGRAMD_<KEY>; an option overrides a variable, which overrides the file. Any address other than
    loopback requires NGRAMD_API_KEYS (keys separated by commas) or --no-auth.
    """
    from ngramd.server.settings import load_settings

    flags = {name: value for name, value in flags.items() if value != ()}  # not given
    flags["no_auth"] = no_auth or None
    settings = load_settings(flags, os.environ, config)

    from ngramd.server.runner import run_server

    run_server(settings)
