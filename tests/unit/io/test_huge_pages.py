import errno
import mmap
import sys

import pytest

from ngramd.io.container.huge_pages import HUGE_PAGE_BYTES, collapse_small_pages

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has huge pages.")


class RecordingMap(mmap.mmap):
    """A map that records each range of `madvise`, and refuses all after `accepted_count`."""

    def madvise(self, option, start, length):
        self.ranges.append((start, length))
        if len(self.ranges) > self.accepted_count:
            raise OSError(errno.EINVAL, "Invalid argument")


@pytest.mark.parametrize(
    ("size", "accepted_count", "expected_count"),
    [
        (HUGE_PAGE_BYTES - 1, 9, 0),
        (3 * HUGE_PAGE_BYTES, 9, 3),
        (4 * HUGE_PAGE_BYTES - 1, 9, 3),
        (4 * HUGE_PAGE_BYTES, 1, 2),
    ],
)
def test_whole_pages_are_collapsed_until_one_is_refused(size, accepted_count, expected_count):
    memory = RecordingMap(-1, size)
    memory.ranges, memory.accepted_count = [], accepted_count
    collapse_small_pages(memory)
    assert memory.ranges == [(i * HUGE_PAGE_BYTES, HUGE_PAGE_BYTES) for i in range(expected_count)]
