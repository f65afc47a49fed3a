import contextlib
import mmap
import os
import subprocess
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from hip_regress import (
    GiB,
    KiB,
    Leak,
    MiB,
    Wrong,
    hipEventDisableTiming,
    hipEventInterprocess,
    hipMemHandleTypePosixFileDescriptor,
)
from hip_regress._devices.virtual import VirtualConfig, VirtualDevice
from hip_regress._session.confirm import Attempt, observe
from hip_regress._verdicts.observation import Observation


def frees(session):
    worker, size = session.spawn("w"), session.vram.size()
    buffer = worker.hipMalloc(size)
    with session.vram.releases(size):
        worker.hipFree(buffer)


def leaks(session):
    worker, size = session.spawn("w"), session.vram.size()
    worker.hipMalloc(size)
    with session.vram.releases(size):
        worker.hipDeviceSynchronize()


def with_probe(testbed, wrap):
    """The same testbed, but its probe reads `wrap(real reading)`."""

    class Device(VirtualDevice):
        @contextlib.contextmanager
        def lease(self, needs, scratch):
            with super().lease(needs, scratch) as lease:
                real = lease.probe
                lease.probes = [SimpleNamespace(name="test", used=lambda: wrap(real.used()))]
                yield lease

    return replace(testbed, device=Device())


@pytest.fixture
def late(testbed):
    return replace(testbed, device=VirtualDevice(VirtualConfig(free_delay=0.4)))


def test_driver_that_frees_late_is_no_leak(late, observed):
    assert observed(late, frees, measures_vram=True).state == "correct"


def test_late_overhead_of_a_departed_worker_does_not_pass_for_a_release(late, observed):
    def case(session):
        leaver, keeper = session.spawn("leaver"), session.spawn("keeper")
        size = session.vram.size(128 * MiB)
        keeper.hipMalloc(size)
        leaver.hipMalloc(size)
        leaver.exit()
        with session.vram.releases(size):
            keeper.hipDeviceSynchronize()

    assert Leak("vram", amount=128 * MiB, after="hipDeviceSynchronize") == observed(late, case, True).symptom


@pytest.mark.quick
def test_leak_is_confirmed_at_a_second_size(testbed, observed):
    sizes = []

    def case(session):
        sizes.append(session.vram.size())
        leaks(session)

    assert observed(testbed, case, measures_vram=True).symptom.amount == GiB
    assert sizes == [GiB, GiB // 2]


def test_growth_of_a_fixed_size_is_a_leak(testbed, observed):
    def case(session):
        worker = session.spawn("w")
        with session.vram.returns(session.vram.size()):
            worker.hipMalloc(200 * MiB)

    assert observed(testbed, case, measures_vram=True).symptom.amount == 200 * MiB


def test_small_leak_of_vram_adds_up(testbed, observed):
    def case(session):
        worker = session.spawn("w")
        with session.vram.returns(32 * MiB):
            worker.repeat(lambda gpu: gpu.hipMalloc(16 * KiB), times=512)

    assert Leak("vram").matches(observed(testbed, case, measures_vram=True).symptom)


def test_memory_freed_too_early_shows_though_the_driver_frees_late(late, observed):
    def case(session):
        worker, size = session.spawn("w"), session.vram.size()
        buffer = worker.hipMalloc(size)
        with session.vram.keeps(size):
            worker.hipFree(buffer)

    assert Wrong("VRAM held").matches(observed(late, case, measures_vram=True).symptom)


def test_probe_that_does_not_move_is_an_error(testbed, observed):
    assert "does not move" in observed(with_probe(testbed, lambda used: 0), leaks, measures_vram=True).error


def test_another_job_that_frees_at_the_right_moment_is_no_pass(testbed, observed):
    neighbour = [100 * GiB // 10]

    def case(session):
        worker, size = session.spawn("w"), session.vram.size()
        worker.hipMalloc(size)
        with session.vram.releases(size):
            neighbour[0] -= size

    seen = observed(with_probe(testbed, lambda used: used + neighbour[0]), case, measures_vram=True)
    assert "noise" in seen.error


def test_another_job_that_allocates_once_is_outwaited(testbed, observed):
    neighbour = [0]

    def case(session):
        worker = session.spawn("w")
        with session.vram.returns(session.vram.size()):
            worker.hipGetDevice()
            neighbour[0] = GiB

    seen = observed(with_probe(testbed, lambda used: used + neighbour[0]), case, measures_vram=True)
    assert seen.state == "correct"


@pytest.mark.parametrize(
    ("resource", "take"),
    [
        ("descriptors", lambda gpu: os.open(os.devnull, os.O_RDONLY)),
        ("threads", lambda gpu: threading.Thread(target=threading.Event().wait, daemon=True).start()),
        ("memory", lambda gpu: [gpu.host_buffer(MiB, 1) for _ in range(18)]),
        ("children", lambda gpu: subprocess.Popen(["sleep", "100"]).pid),
    ],
)
def test_host_leak(testbed, observed, resource, take):
    def case(session):
        worker = session.spawn("w")
        with session.resources.returns(worker):
            worker.call(take)

    assert Leak(resource, process="w").matches(observed(testbed, case).symptom)


@pytest.mark.parametrize(("resource", "leaks"), [("shared memory", True), ("memory", False)])
def test_shared_pages_count_only_as_shared_memory(testbed, observed, resource, leaks):
    def take(gpu):
        gpu.kept = mmap.mmap(-1, 20 * MiB, flags=mmap.MAP_SHARED)
        gpu.kept.write(bytes(20 * MiB))

    def case(session):
        worker = session.spawn("w")
        with session.resources.returns(worker, resource):
            worker.call(take)

    seen = observed(testbed, case)
    assert Leak(resource).matches(seen.symptom) if leaks else seen.state == "correct"


@pytest.mark.parametrize("frees", [True, False])
def test_small_leak_of_host_memory_adds_up(testbed, observed, frees):
    def step(gpu):
        buffer = gpu.host_buffer(264, 1)
        gpu.hipGetDevice()
        if frees:
            gpu.host_free(buffer)

    def case(session):
        worker = session.spawn("w")
        worker.repeat(step, times=10)
        with session.resources.returns(worker, "memory", tolerance=MiB):
            worker.repeat(step, times=10_000)

    seen = observed(testbed, case)
    assert (seen.symptom and seen.symptom.pattern(), seen.error) == (None if frees else Leak("memory"), None)


def test_virtual_gpus_own_threads_and_descriptors_are_no_leak(testbed, observed):
    def case(session):
        worker = session.spawn("w")
        worker.hipMemset(worker.hipMalloc(MiB), 0, MiB)
        worker.hipDeviceSynchronize()
        with session.resources.returns(worker, "descriptors", "threads"):
            for _ in range(3):
                stream = worker.hipStreamCreate()
                worker.hipMemsetAsync(worker.hipMalloc(8 * MiB), 0, 4096, stream)
                worker.hipStreamSynchronize(stream)

    assert observed(testbed, case).state == "correct"


def test_files_that_the_runtime_drops_are_seen_and_removed_and_only_ours(testbed, observed):
    foreign, ours = f"/dev/shm/hip_eventTest{os.getpid()}", []

    def case(session):
        worker = session.spawn("w")
        event = worker.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
        with open(foreign, "w"):
            name = worker.hipIpcGetEventHandle(event).partition(b"\0")[0].decode()
        ours.extend([f"/dev/shm{name}", name.replace("/hip_", "/tmp/")])
        assert all(map(os.path.exists, ours[-2:]))
        worker.kill()
        session.resources.expect_no_files()

    seen = observed(testbed, case)
    os.unlink(foreign)  # fails if it was removed
    assert (seen.symptom.resource, seen.symptom.amount) == ("files", 2)
    assert not any(map(os.path.exists, ours))


def test_file_of_an_exported_pool_is_removed(testbed, observed):
    ours = []

    def case(session):
        worker = session.spawn("w")
        pool = worker.hipMemPoolCreate(handle_type=hipMemHandleTypePosixFileDescriptor)
        ours.append(os.readlink(f"/proc/{worker.pid}/fd/{worker.hipMemPoolExportToShareableHandle(pool)}"))
        assert os.path.exists(ours[0])
        worker.kill()

    assert observed(testbed, case).state == "correct"
    assert not os.path.exists(ours[0])


def test_wedged_gpu_is_not_measured_again():
    attempts = [Attempt(Observation(error="moved", halt="wedged"), noisy=True)]
    assert observe(lambda confirming: attempts.pop(), shared_gpu=True).halt == "wedged"
