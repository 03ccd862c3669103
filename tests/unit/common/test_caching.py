import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ngramd.common.caching import ENTRY_OVERHEAD_BYTES, BoundedCache, estimate_bytes, memoize


def create_cache(entry_count):
    """Return a cache with the capacity for `entry_count` values of length 100."""
    return BoundedCache(entry_count * (100 + ENTRY_OVERHEAD_BYTES), lambda _, value: len(value))


def test_least_recently_used_entry_is_evicted():
    cache = create_cache(2)
    cache.set("a", "x" * 100)
    cache.set("b", "y" * 100)
    cache.get("a")
    cache.set("c", "z" * 100)
    assert [cache.get(key) for key in "abc"] == ["x" * 100, None, "z" * 100]


def test_entry_larger_than_the_cache_evicts_nothing():
    cache = create_cache(2)
    cache.set("a", "x")
    cache.set("b", "y" * 10_000)
    assert cache.entries == {"a": "x"}


def test_replacing_a_value_with_a_larger_one_evicts_other_entries():
    cache = create_cache(2)
    cache.set("a", "x" * 100)
    cache.set("b", "y" * 100)
    cache.set("a", "z" * 500)
    assert cache.entries == {"a": "z" * 500}


def test_estimate_includes_nested_items_and_the_data_of_array_views():
    array = np.zeros(10_000, np.uint8)
    assert 30_000 < estimate_bytes({"a" * 10_000: [(array, array[:])]}) < 31_000


def test_memoized_function_is_called_once_per_arguments_even_for_none():
    calls = []
    record_call = memoize(10_000)(lambda *arguments: calls.append(arguments))
    for arguments in [(1, 2), (1, 3), (1, 2)]:
        assert record_call(*arguments) is None
    assert calls == [(1, 2), (1, 3)]


def test_allocated_memory_stays_under_the_bound():
    for length in (1, 100_000):
        get_upper_case = memoize(500_000)(str.upper)
        tracemalloc.start()
        for index in range(5_000 if length == 1 else 50):
            get_upper_case(f"{index}" + "a" * length)
        allocated_bytes = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert 200_000 < allocated_bytes <= 500_000


def test_threads_share_a_cache_that_evicts():
    get_square = memoize(5_000)(lambda number: number * number)
    numbers = list(range(50)) * 100
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(get_square, numbers)) == [number**2 for number in numbers]
