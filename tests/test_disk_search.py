import mmap

import pytest

from tests.disk_search import find_patterns

MEGABYTE = 2**20


@pytest.mark.parametrize("offset", [0, MEGABYTE - 3, MEGABYTE, 2 * MEGABYTE - 6, 4 * MEGABYTE - 6])
def test_search_of_a_sparse_file_equals_a_search_of_all_bytes(tmp_path, offset):
    path = tmp_path / "sparse"
    with path.open("w+b") as file:
        file.truncate(4 * MEGABYTE)
        with mmap.mmap(file.fileno(), 0) as mapping:  # like the index, which may not have flushed its writes
            mapping[offset : offset + 6] = b"secret"
            patterns = [b"secret", b"\0\0secret", b"secret\0\0", b"absent", bytes(100_000)]
            found = find_patterns(tmp_path, *patterns)
    assert b"secret" in found
    assert found == {pattern for pattern in patterns if pattern in path.read_bytes()}
