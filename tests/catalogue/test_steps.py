"""The steps and calls that `show` and `list` give, for cases with a program and without."""

import json

import pytest

PRIVATE = """
    import os
    import pathlib

    @reproducer("ACME-001")
    @variants(call=["hipMalloc", control("hipMallocAsync")])
    def test_program(worker, call):
        # Unlike worker.hipFree, which it never calls.
        print("noise")
        buffer = getattr(worker, call)(2 * MiB)
        worker.hold(NULL)
        worker.write(buffer, 8, 161)

    def in_worker(gpu):
        gpu.map_handle(0, 0)

    def not_used(gpu):
        gpu.hipFree(0)

    @reproducer("ACME-002")
    def test_python(worker):
        # Its own comment
        if worker.hipGetDeviceCount() > 1:
            worker.call(in_worker)

    @reproducer("ACME-003")
    def test_effect(worker):
        os.mkdir(pathlib.Path(__file__).with_name("made"))
        worker.hipDeviceSynchronize()

    @reproducer("ACME-004")
    def test_long(worker):
        for size in range(100):
            worker.hipMalloc(size)
"""


@pytest.fixture(scope="module")
def private(write_cases):
    return write_cases(PRIVATE)


def test_calls_are_those_that_a_case_makes(ask, private):
    listed = json.loads(ask("list", "acme", "--cases", private, "--json")[1])
    assert [case["calls"] for case in listed] == [
        ["hipLaunchHostFunc", "hipMalloc", "hipMallocAsync", "hipMemcpy", "hipStreamSynchronize"],
        ["hipGetDeviceCount", "hipMemAddressReserve", "hipMemMap", "hipMemSetAccess"],
        ["hipDeviceSynchronize"],
        ["hipMalloc"],
    ]
    assert not (private / "made").exists()


@pytest.mark.parametrize(
    ("id", "steps"),
    [
        ("ACME-001", "# the variant 'hipMalloc' buffer = worker.hipMalloc(2 * MiB) worker.hold(NULL)"),
        ("ACME-002", "# Its own comment if worker.hipGetDeviceCount() > 1:"),
        ("ACME-004", "for size in range(100):"),
    ],
)
def test_show_gives_the_program_or_else_the_source(ask, private, id, steps):
    assert steps in " ".join(ask("show", id, "--cases", private)[1].split())
