"""The `ngramd` command. Each subcommand imports the library when it runs, so `--help` is fast."""

try:
    from ngramd.cli.main import main
except KeyboardInterrupt:  # before `main` has installed its signal handlers
    raise SystemExit(130) from None

__all__ = ["main"]
