"""The groups that `--only` selects. Each is a function that takes a Workspace and yields rows."""
