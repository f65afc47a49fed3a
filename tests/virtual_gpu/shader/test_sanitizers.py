"""The interpreter under AddressSanitizer, UBSan and ThreadSanitizer."""

from array import array

import pytest


@pytest.fixture
def checked(build):
    return build("address,undefined,float-cast-overflow")


def test_random_instructions_run_or_halt_cleanly(checked, target):
    counts = {kind: int(count) for kind, count in map(str.split, checked.command(target, "fuzz", 1, 150_000))}
    assert min(counts["finished"], counts["fault"], counts["unimplemented"]) > 1000


def test_workgroups_keep_within_their_memory(checked, compile_hip, target):
    out = array("I", [0] * 100)
    checked.run(
        compile_hip("cooperation.cu", target=target)["three_apertures"], out, grid=(100,), group=(128,)
    )
    assert list(out) == [10 ** (item % 3) for item in range(100)]


def test_concurrent_dispatches_share_only_what_their_kernels_share(build, compile_hip):
    lock, counts = array("I", [0]), bytearray(16)
    kernel = compile_hip("cooperation.cu")["count_under_lock"]
    build("thread").run(kernel, lock, counts, grid=(800,), group=(1,), threads=4)
    assert list(counts) == [200] * 16
