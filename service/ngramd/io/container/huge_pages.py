"""Mapping a file in huge pages, which spare most lookups a TLB miss. Only Linux has them."""

import mmap
import sys
from contextlib import suppress

HUGE_PAGE_BYTES = 2**21
_MADV_COLLAPSE = 25  # Python has no name for it


def request_huge_pages(memory: mmap.mmap) -> None:
    """Ask for huge pages for the parts of `memory` that are not yet in the page cache."""
    if sys.platform == "linux":
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)


def collapse_small_pages(memory: mmap.mmap) -> None:
    """Move the parts of `memory` that the page cache holds in small pages to huge pages.

    A file that was just copied or downloaded has small pages. The page cache keeps the result, so
    only the first process pays for it. This stops at the first refusal, which means an earlier
    kernel or a lack of contiguous memory.
    """
    if sys.platform != "linux":
        return
    with suppress(OSError):
        # `madvise` holds the GIL, so other threads can run only between the calls.
        for start in range(0, len(memory) - HUGE_PAGE_BYTES + 1, HUGE_PAGE_BYTES):
            memory.madvise(_MADV_COLLAPSE, start, HUGE_PAGE_BYTES)
