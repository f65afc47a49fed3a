import multiprocessing
import os
from contextlib import closing

import kv
import pytest

PROMPT = b"the keys and values of a prompt"
# A process that has started HIP must not fork.
processes = multiprocessing.get_context("spawn")


@pytest.fixture
def cache():
    with closing(kv.Cache(4)) as cache:
        yield cache


def test_blocks_are_lent_again(cache):
    blocks = [cache.take() for _ in range(4)]
    with pytest.raises(kv.CacheFull):
        cache.take()
    cache.give_back(blocks[2])
    assert cache.take() == blocks[2]


def test_a_fork_is_a_copy(cache):
    block = cache.take()
    cache.write(block, PROMPT)
    copy = cache.fork(block)
    cache.write(block, b"something else")
    assert cache.read(copy, len(PROMPT)) == PROMPT


def test_a_write_stays_in_its_block(cache):
    with pytest.raises(ValueError, match="outside the cache"):
        cache.write(cache.take(), bytes(kv.BLOCK_BYTES + 1))


def decode(shared, block):
    with closing(kv.Reader(*shared)) as reader:
        assert reader.read(block, len(PROMPT)) == PROMPT


def prefill():
    with closing(kv.Cache(128)) as cache:
        block = cache.take()
        cache.write(block, PROMPT)
        status = run(decode, cache.share(), block)
    # On ROCm 7.2, a process that has shared memory may crash in an ordinary exit (IPC-017).
    os._exit(status)


def run(function, *arguments):
    process = processes.Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode


def test_share():
    assert run(prefill) == 0
