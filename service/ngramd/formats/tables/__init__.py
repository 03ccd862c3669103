"""The table reader, for records, word lists, count files and the words to add to a model.

`layout.detect_layout` applies the layout rules to the first lines, and `reader` then classifies
every row. No module here imports NumPy, because `ngramd --help` imports this package.
"""
