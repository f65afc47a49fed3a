"""Each check in an exported program can fail, says how, and leaves nothing running."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from benchmarks.runs import is_alive
from hip_regress import (
    GiB,
    MiB,
    expect,
    fails_with,
    hipErrorInvalidValue,
    hipErrorOutOfMemory,
    hipSuccess,
    require,
    rounds,
    under_test,
)

UNMAPPED = 1 << 47


def wrong_byte(worker):
    buffer = worker.hipMalloc(1 * MiB)
    worker.write(buffer, 1 * MiB, 7)
    worker.hipMemset(buffer + 100, 8, 1)
    with under_test():
        worker.expect_bytes(buffer, 1 * MiB, 7)


def other_error(worker):
    with under_test(), fails_with(hipErrorInvalidValue):
        for _ in rounds(100):
            worker.hipMalloc(10 * GiB)


def crash(producer, consumer):
    consumer.host_fill(UNMAPPED, 1, 0)


def hang_behind_busy_threads(producer, consumer):
    def busy(gpu, rounds):
        for _ in rounds:
            gpu.hipGetDevice()

    stream = consumer.hipStreamCreate()
    consumer.hold(stream)
    with under_test(), producer.meanwhile(busy):
        consumer.hipStreamSynchronize(stream)


def freed_too_soon(worker, vram):
    size = vram.size()
    buffer = worker.hipMalloc(size)
    with under_test(), vram.keeps(size):
        worker.hipFree(buffer)


def leak(worker, vram):
    with under_test(), vram.returns(vram.size()):
        worker.hipMalloc(200 * MiB)


def leak_that_an_exit_could_hide(producer, consumer, vram):
    size = vram.size(64 * MiB)
    buffer = producer.hipMalloc(size)
    consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer))
    with under_test(), vram.releases(size):
        producer.exit()


def frees_more_than_it_says(worker, vram):
    buffer = worker.hipMalloc(256 * MiB)
    with under_test(), vram.releases(64 * MiB):
        worker.hipFree(buffer)


def threads_that_line_up_unequally(worker):
    def twice(gpu, rounds):
        for _ in rounds:
            gpu.line_up()
            gpu.line_up()

    def once(gpu, rounds):
        for _ in rounds:
            gpu.line_up()
            gpu.hipGetDevice()

    worker.race(twice, once, threads=2, rounds=20)


def host_leak(worker, resources):
    with under_test(), resources.returns(worker):
        worker.host_buffer(64 * MiB, 1)


def small_leak(worker, resources):
    with under_test(), resources.returns(worker, "memory", tolerance=2 * MiB):
        worker.repeat(lambda gpu: gpu.host_buffer(1000, 1), times=6000)


def missing_feature(worker):
    require(worker.hipGetDeviceCount() > 1, 'two "GPUs" %s\\')


def all_correct(producer, consumer, vram):
    """Python's arithmetic, values that cross processes in a loop, and a check that outlives every worker."""
    one = producer.hipGetDeviceCount()
    for index in rounds(3):
        device = consumer.hipGetDevice()
        buffer = producer.hipMalloc((index + one + device) * MiB)
        _, size = producer.hipMemGetAddressRange(buffer + 5)
        consumer.hipDeviceSynchronize()
        expect("size", size, equals=(index + 1) * MiB)
        expect("difference", one - size, at_most=-1)
        expect("quotient", (index - 7) // 10, equals=-1)
        expect("remainder", (device - 7) % 10, equals=3)
        expect("distance", buffer + 5 - buffer, equals=5, differs_from=4, at_least=5)
    expect("bits", (one << 40 ^ 5) >> 2 & ~one, equals=1 << 38)
    stream = producer.hipStreamCreate()
    gate = producer.hold(stream)
    with consumer.does_not_wait_for(gate):
        consumer.hipDeviceSynchronize()
    with producer.waits_for(gate):
        producer.hipStreamSynchronize(stream)
    inherited = consumer.host_buffer(8, 1)
    consumer.fork(lambda gpu, byte: gpu.host_fill(inherited, 8, byte), 2)
    consumer.host_expect(inherited, 8, 1)
    with fails_with(hipErrorOutOfMemory):
        producer.hipMalloc(1 * MiB)
        producer.hipMalloc(100 * GiB)
    size = vram.size()
    producer.hipMalloc(size)
    consumer.hold(consumer.hipStreamCreate())
    consumer.exit()
    with vram.releases(size):
        producer.kill()


def returns_early(producer, consumer):
    gate = producer.hold(producer.hipStreamCreate())
    with under_test(), consumer.waits_for(gate):
        consumer.hipDeviceSynchronize()


def crash_in_a_child(worker):
    with under_test():
        worker.fork(lambda gpu: gpu.host_fill(UNMAPPED, 1, 0))


def error_in_set_up(worker):
    worker.hipSetDevice(9)
    with under_test():
        worker.hipDeviceSynchronize()


def crash_in_set_up(worker):
    worker.host_fill(UNMAPPED, 1, 0)
    with under_test():
        worker.hipDeviceSynchronize()


def wrong_value(worker):
    with under_test():
        expect("GPUs", worker.hipGetDeviceCount() - 3, at_least=0)


@pytest.mark.parametrize(
    ("case", "status", "words"),
    [
        (wrong_byte, 1, "FAIL (wrong): bytes: got 0x08 at offset 100, expected 0x07"),
        (wrong_value, 1, "FAIL (wrong): GPUs: got -2, expected >= 0"),
        (other_error, 1, "FAIL (error): hipMalloc(&pointer, 10 * GiB) gives 2 (hipErrorOutOfMemory)"),
        (crash, 1, "FAIL (crash): "),
        (hang_behind_busy_threads, 1, "FAIL (hang): hipStreamSynchronize(stream), then nothing for 3 s"),
        (freed_too_soon, 1, "1024 MiB was freed while it was still in use"),
        (leak, 1, "FAIL (leak): 200 MiB of VRAM is still held"),
        (leak_that_an_exit_could_hide, 1, "FAIL (leak): "),
        (frees_more_than_it_says, 77, "NO VERDICT: VRAM use fell by more than the steps explain"),
        (host_leak, 1, "FAIL (leak): memory went from"),
        (small_leak, 1, "FAIL (leak): memory went from"),
        (missing_feature, 77, 'NO VERDICT: two "GPUs" %s\\\n'),
        (error_in_set_up, 77, "NO VERDICT (error): hipSetDevice(9)"),
        (crash_in_set_up, 77, "NO VERDICT (crash): "),
        (returns_early, 1, "FAIL (wrong): hipDeviceSynchronize returned while the held work"),
        (crash_in_a_child, 1, "FAIL (crash): fork, then signal 11"),
        (threads_that_line_up_unequally, 0, "PASS"),
        (all_correct, 0, "PASS"),
    ],
    ids=lambda case: getattr(case, "__name__", ""),
)
def test_verdict(toolchain, exported, case, status, words):
    done = toolchain.run(toolchain.build(case.__name__, exported(case)))
    assert (done.returncode, words in done.stdout) == (status, True), done.stdout + done.stderr
    assert ("PASS" in done.stdout) == (status == 0)


@pytest.mark.parametrize(
    ("reading", "words"),
    [("used += look * 8 * MiB;", "is another job using the GPU?"), ("used = 0;", "cannot show a leak")],
    ids=["a neighbour", "a counter that stands still"],
)
def test_a_reading_that_cannot_be_trusted_leaves_no_verdict(toolchain, exported, reading, words):
    source = exported(leak).replace(">> used;", f">> used; {reading}")
    done = toolchain.run(toolchain.build("untrusted", source))
    assert (done.returncode, words in done.stdout) == (77, True), done.stdout + done.stderr


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_crash_in_the_final_exit_prints_no_pass(toolchain, exported, is_terminal):
    source = exported(lambda worker: worker.hipGetDevice())
    source += "__attribute__((destructor)) void shut_down() { raise(SIGSEGV); }"
    program = toolchain.build("crash_at_exit", source)
    reader, writer = os.openpty() if is_terminal else os.pipe()
    with open(reader, "rb", buffering=0) as screen, open(writer, "wb") as output:
        done = subprocess.run(toolchain.command(program, "6.3.3"), stdout=output, timeout=200, check=False)
        assert (done.returncode, screen.read(4096).strip()) == (1, b"FAIL (crash): exit, then signal 11")


def test_no_process_outlives_a_killed_program(toolchain, exported):
    program = toolchain.build("killed", exported(hang_behind_busy_threads))
    with subprocess.Popen(toolchain.command(program, "6.3.3")) as runner:
        give_up = time.monotonic() + 60
        while len(own := running(psutil.Process(runner.pid).children(recursive=True), program)) < 3:
            assert time.monotonic() < give_up
            time.sleep(0.05)
        # With the runner stopped, its own cleaning cannot pass for the program's.
        runner.send_signal(signal.SIGSTOP)
        try:
            os.kill(next(process.pid for process in own if process.ppid() == runner.pid), signal.SIGKILL)
            while running(own, program):
                assert time.monotonic() < give_up
                time.sleep(0.05)
        finally:
            runner.send_signal(signal.SIGCONT)


def running(processes, program):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if is_alive(process) and process.exe() == str(program):
                found.append(process)
    return found


def test_harmful_case_runs_only_on_request(toolchain, exported):
    program = toolchain.build("harmful", exported(wrong_value, harmful="it may wedge the GPU"))
    refused = toolchain.run(program)
    assert (refused.returncode, "--allow-harmful" in refused.stdout) == (77, True)
    assert toolchain.run(program, arguments=["--allow-harmful"]).returncode == 1


@pytest.mark.parametrize(
    ("device", "status", "words"), [(0, 0, "PASS"), ([0, 1], 1, "FAIL (leak)"), (None, 77, "several GPUs")]
)
def test_a_leak_check_covers_every_gpu(toolchain, exported, device, status, words):
    def frees_on_gpu_0_alone(worker, vram):
        size = vram.size(128 * MiB)
        first = worker.hipMalloc(size)
        worker.hipSetDevice(1)
        worker.hipMalloc(size)
        with under_test(), vram.releases(size, device):
            worker.hipFree(first)

    program = toolchain.build(f"two_gpus_{status}", exported(frees_on_gpu_0_alone, gpus=2))
    done = toolchain.run(program, "6.3.3", "--gpus", "2")
    assert (done.returncode, words in done.stdout) == (status, True), done.stdout + done.stderr


@pytest.mark.exhaustive
def test_an_exported_container_has_the_exporters_pid(toolchain, exported):
    def case(workers):
        producer, consumer = (workers.spawn(name, unshare=["pid", "net"]) for name in ("first", "second"))
        with fails_with(hipSuccess, hipErrorOutOfMemory):
            producer.hipMalloc(MiB)
        handle = producer.hipIpcGetMemHandle(producer.hipMalloc(MiB))
        with under_test():
            consumer.hipIpcOpenMemHandle(handle)

    done = toolchain.run(toolchain.build("containers", exported(case)))
    if done.returncode == 77 and "unshare" in done.stdout:
        pytest.skip("this machine allows no user namespace")
    assert done.returncode == 1 and "hipErrorInvalidContext" in done.stdout, done.stdout + done.stderr
