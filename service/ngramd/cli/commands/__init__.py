"""The subcommands. A docstring of a command is its `--help` text."""
