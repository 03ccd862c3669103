"""Benchmarks of ngramd against its baselines. Run `python -m benchmarks --help`."""
