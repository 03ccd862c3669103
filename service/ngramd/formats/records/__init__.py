"""The record reader: plain text, JSON Lines, JSON, CSV, TSV and Parquet, as streamed batches.

No module here imports NumPy at import time, because `ngramd --help` imports this package.
"""
