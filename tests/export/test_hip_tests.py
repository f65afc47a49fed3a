"""Tests in the form of AMD's hip-tests, built against a few lines that stand in for their header."""

import re

import pytest

from hip_regress import (
    MiB,
    expect,
    fails_with,
    hipErrorInvalidValue,
    hipErrorOutOfMemory,
    require,
    under_test,
)
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._export import export_hip_test

# A macro for the test's own thread aborts on any other, where Catch2's would go wrong in worse ways.
HEADER = """
#pragma once
#pragma GCC diagnostic ignored "-Wunused-parameter"  // as their build does
#define __HIP_PLATFORM_AMD__ 1
#include <hip/hip_runtime.h>
#include <unistd.h>
#include <cstdio>
#include <map>
#include <string>
inline std::map<std::string, void (*)()> tests;
inline const pid_t main_thread = gettid();
inline bool thread_failed = false;
inline void end_test(int status) { gettid() == main_thread ? _exit(status) : abort(); }
#define HIP_TEST_CASE(name) void name(); auto name##_known = tests[#name] = name; void name()
#define REQUIRE(holds) { if (!(holds) || gettid() != main_thread) end_test(1); }
#define HIP_CHECK(call) REQUIRE((call) == hipSuccess)
#define HIP_CHECK_ERROR(call, code) REQUIRE((call) == code)
#define HIP_SKIP_TEST(reason) end_test(4)
#define REQUIRE_THREAD(holds) { if (!(holds)) return void(thread_failed = true); }
#define HIP_CHECK_THREAD(call) REQUIRE_THREAD((call) == hipSuccess)
#define HIP_CHECK_THREAD_FINALIZE() REQUIRE(!thread_failed)
#define HIPASSERT(holds) { if (!(holds)) abort(); }
#define HIPCHECK(call) HIPASSERT((call) == hipSuccess)
"""
PASSED, FAILED, SKIPPED = 0, 1, 4


def correct(worker, vram):
    size = vram.size(64 * MiB)
    with under_test(), vram.returns(size):
        buffer = worker.hipMalloc(size)
        worker.write(buffer, MiB, 7)
        worker.expect_bytes(buffer, MiB, 7)
        worker.hipFree(buffer)
    with fails_with(hipErrorInvalidValue, hipErrorOutOfMemory):
        worker.hipMalloc(1 << 50)
    expect("difference", worker.hipMemGetInfo()[1], at_least=worker.hipGetDevice() - 1)
    worker.race(lambda gpu, rounds: gpu.hipGetDevice(), threads=2, rounds=1)


def wrong_byte(worker):
    buffer = worker.hipMalloc(MiB)
    worker.write(buffer, MiB, 7)
    worker.expect_bytes(buffer, MiB, 8)


def leak(worker, vram):
    with vram.returns(64 * MiB):
        worker.hipMalloc(64 * MiB)


def no_error(worker):
    with fails_with():
        worker.hipMalloc(MiB)


def error_in_a_thread(worker):
    worker.race(lambda gpu, rounds: gpu.hipSetDevice(9), threads=2, rounds=1)


def shared(producer, consumer):
    buffer = producer.hipMalloc(2 * MiB)
    producer.write(buffer, MiB, 7)
    consumer.expect_bytes(consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer)), MiB, 7)


def wrong_in_a_child(producer, consumer):
    expect("GPUs", consumer.hipGetDeviceCount(), equals=producer.hipGetDevice())


def missing_in_a_child(producer, consumer):
    require(consumer.hipGetDeviceCount() > 1, "it needs two GPUs")


def test_each_gives_its_verdict(toolchain, hip_test):
    verdicts = {correct: PASSED, shared: PASSED, missing_in_a_child: SKIPPED}
    verdicts |= dict.fromkeys([wrong_byte, leak, no_error, error_in_a_thread, wrong_in_a_child], FAILED)
    tests = [re.sub(r"(?<=HIP_TEST_CASE\()\w+", case.__name__, hip_test(case)) for case in verdicts]
    (toolchain.folder / "hip_test_common.hh").write_text(HEADER)
    headers = sorted({line for test in tests for line in re.findall("(?m)^#include .*", test)})
    parts = [*headers, *(f"namespace case_{number} {{\n{test}\n}}" for number, test in enumerate(tests))]
    source = "\n".join([*parts, "int main(int, char** argv) { tests.at(argv[1])(); }"])
    program = toolchain.build("hip_tests", source.replace("<hip_test_common.hh>", '"hip_test_common.hh"'))
    loop = 'for name; do "$0" $name; echo $?; done'
    done = toolchain.run("sh", arguments=["-c", loop, program, *(case.__name__ for case in verdicts)])
    assert dict(zip(verdicts, map(int, done.stdout.split()), strict=True)) == verdicts, done.stderr


@pytest.mark.parametrize(
    "id", ["IPC-001", "IPC-004", "VMM-020", "POOL-042", "USE-008", "EVENT-002", "HOST-002"]
)
def test_it_has_their_form_and_none_of_our_macros(id):
    test = export_hip_test(Catalogue().get(id))
    name = re.search(r"HIP_TEST_CASE\((Unit_hip\w+)\)", test)[1]
    order = ["@addtogroup", "<hip_test_common.hh>", "Test Description", "Test source", f"`{name}:", "@}"]
    assert re.search(".*".join(map(re.escape, order)), test, re.DOTALL)
    assert not re.findall(r'\b(?:CHECK|CHECK_STATUS|EXPECT|FAIL|SKIP|main)\(|last_call|extern "C"', test)
