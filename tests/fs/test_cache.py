import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrt import errors, fs
from graphrt.fs import cache, files
from graphrt.fs.cache import BlockCache, Key
from tests.fs.support import read, write


def fetched(blocks, numbers):
    """Those of the blocks that were not in the cache."""
    misses = []
    for number in numbers:
        blocks.block(Key("file", 1, number), lambda n=number: misses.append(n) or b"1234")
    return misses


def test_the_least_recently_used_block_goes():
    blocks = BlockCache(max_bytes=9)
    assert fetched(blocks, [0, 1, 0, 2, 0, 1]) == [0, 1, 2, 1]
    assert blocks.held_bytes == 8


def test_a_stale_block_is_fetched_again():
    now = 0
    blocks = BlockCache(max_staleness=10, clock=lambda: now)
    assert fetched(blocks, [0, 1]) == [0, 1]
    now = 10
    assert fetched(blocks, [0]) == []
    now = 11
    assert (fetched(blocks, [0, 0]), blocks.held_bytes) == ([0], 4)


@pytest.mark.parametrize("fails", [False, True])
def test_threads_share_one_fetch(fails):
    blocks, calls, arrived = BlockCache(), [], threading.Semaphore(0)

    class Fetches(dict):
        def setdefault(self, key, value):
            arrived.release()
            return super().setdefault(key, value)

    def fetch():
        calls.append(all(arrived.acquire(timeout=30) for _ in range(6)))
        if fails:
            raise OSError("no")
        return b"block"

    blocks._fetches = Fetches()
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(blocks.block, Key("file", 1, 0), fetch) for _ in range(6)]
    assert calls == [True]
    assert {str(f.exception()) if fails else f.result() for f in futures} == {
        "no" if fails else b"block"
    }
    assert fetched(blocks, [0]) == ([0] if fails else [])


def test_a_block_forgotten_on_its_way_is_not_kept():
    blocks = BlockCache()
    blocks.block(Key("file", 1, 0), lambda: blocks.forget("file") or b"old")
    assert fetched(blocks, [0]) == [0]


@given(
    st.binary(max_size=40),
    st.integers(1, 12),
    st.integers(0, 30),
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=6),
)
def test_any_read_gives_the_files_bytes(data, block_size, max_bytes, spans):
    fs.configure_cache(block_size=block_size, max_bytes=max_bytes)
    file = fs.new_random_access_file(write("memory://any-read", data))
    for start, stop in spans:
        assert file.read(start, len(data[start:stop])) == data[start:stop]
        assert cache.shared.held_bytes <= max_bytes


def test_readers_share_whole_blocks(watched):
    fs.configure_cache(block_size=4)
    path = write("watched://file", b"0123456789")
    assert fs.new_random_access_file(path).read(3, 2) == b"34"
    assert read(path) == b"0123456789"
    assert watched.reads == [("/file", 0, 4), ("/file", 4, 8), ("/file", 8, 10)]


@pytest.mark.parametrize("store", ["memory", "s3"])
def test_a_change_by_someone_else_is_seen(request, store):
    fs.configure_cache(block_size=2)
    path = write(f"{request.getfixturevalue(store)}/file", b"aaaa")
    following, pinned = fs.new_random_access_file(path), files.OpenFile(files.as_path(path))
    assert following.read(0, 2) == b"aa"
    fsspec.filesystem(store, skip_instance_cache=True).pipe_file(path, b"bbbb")
    with pytest.raises(errors.DataLossError, match="changed after it was opened"):
        pinned.read(0, 4)
    assert (following.read(), cache.shared.held_bytes) == (b"bbbb", 4)


@pytest.mark.parametrize("limit", [{"block_size": 0}, {"max_bytes": 1.5}, {"max_staleness": -1}])
def test_bad_limits(limit):
    with pytest.raises(errors.InvalidArgumentError, match=next(iter(limit))):
        fs.configure_cache(**limit)
