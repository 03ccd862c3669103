import numpy as np
import pytest

from ngramd.training.ngram import row_index


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("has_collisions", [False, True])
def test_index_distinct_rows_numbers_values_as_they_first_appear(
    monkeypatch, width, has_collisions
):
    hash_rows = row_index._hash_rows
    if has_collisions:  # with the first seed, all rows have one hash
        monkeypatch.setattr(row_index, "_hash_rows", lambda *args: hash_rows(*args) * args[-1])
    rng = np.random.default_rng(width)
    ids, rows = rng.integers(0, 3, (200, 9), np.int32), rng.integers(0, 200, 500, np.int32)
    first_rows = {}
    keys = [tuple(ids[row, 1 : 1 + width]) for row in rows]
    for key, row in zip(keys, rows, strict=True):
        first_rows.setdefault(key, row)
    numbers, actual_first_rows = row_index.index_distinct_rows(ids, rows, 1, 1 + width)
    assert numbers.tolist() == [list(first_rows).index(key) for key in keys]
    assert actual_first_rows.tolist() == list(first_rows.values())
