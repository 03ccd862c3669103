"""Execution and storage for training stages: threads, Dask and temporary files."""
