import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fpcore.media import container_pool


@pytest.mark.parametrize(("max_indexed_packets", "expected_readers"), [(10**7, 4), (1, 2)])
def test_file_with_large_index_is_limited_to_two_concurrent_readers(
    lecture, monkeypatch, max_indexed_packets, expected_readers
):
    monkeypatch.setattr(container_pool, "_MAX_INDEXED_PACKETS", max_indexed_packets)
    barrier = threading.Barrier(expected_readers, timeout=60)
    active_readers = set()
    reader_counts = []

    def read_chunk(index):
        with container_pool.open_for_chunk(str(lecture), "test", True, lambda _: True):
            active_readers.add(index)
            barrier.wait()
            reader_counts.append(len(active_readers))
            barrier.wait()
            active_readers.remove(index)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read_chunk, range(8)))
    assert reader_counts == [expected_readers] * 8
