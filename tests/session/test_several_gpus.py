"""A leak check covers every GPU of its case."""

import pytest

from hip_regress import Leak, MiB, Wrong
from hip_regress._devices.base import Needs
from hip_regress._session.meter import Cards
from hip_regress._session.variant import Body, observe_body

SIZE = 128 * MiB
GPU_1_NEVER_FREES = """
    current = [0]
    def hipSetDevice(real, device):
        current[0] = device
        return real(device)
    def hipFree(real, pointer):
        return 0 if current[0] == 1 else real(pointer)
"""


@pytest.fixture
def seen(testbed):
    return lambda case: observe_body(testbed, Needs(gpus=2, exclusive=True), Body(case))


def a_buffer_on_each(session):
    worker, size, buffers = session.spawn("w"), session.vram.size(SIZE), []
    for device in (0, 1):
        worker.hipSetDevice(device)
        buffers.append(worker.hipMalloc(size))
    return worker, size, buffers


@pytest.mark.parametrize("device", [None, [0, 1]])
def test_freeing_on_both_is_correct(seen, device):
    def case(session):
        worker, size, buffers = a_buffer_on_each(session)
        with session.vram.releases(size, device):
            for buffer in buffers:
                worker.hipFree(buffer)

    assert seen(case).state == "correct"


@pytest.mark.parametrize("freed", [0, 1])
def test_one_gpus_free_does_not_hide_the_others_leak(seen, freed):
    def case(session, device):
        worker, size, buffers = a_buffer_on_each(session)
        with session.vram.releases(size, device):
            worker.hipFree(buffers[freed])

    leak = Leak("vram", amount=SIZE, after="hipFree", gpus=(1 - freed,))
    assert seen(lambda session: case(session, [0, 1])).symptom == leak
    assert seen(lambda session: case(session, freed)).state == "correct"
    assert "device=0 or device=[0, 1]" in seen(lambda session: case(session, None)).error


def test_growth_on_the_second_gpu_is_a_leak(seen):
    def case(session):
        worker, size = session.spawn("w"), session.vram.size(SIZE)
        with session.vram.returns(size):
            worker.hipSetDevice(1)
            worker.hipMalloc(size)

    assert str(seen(case).symptom) == "128.0 MiB still held on GPU 1 after hipMalloc"


def test_an_early_free_on_the_second_gpu_is_seen(seen):
    def case(session):
        worker, size, buffers = a_buffer_on_each(session)
        with session.vram.keeps(size, device=1):
            worker.hipFree(buffers[1])

    assert Wrong("VRAM held").matches(seen(case).symptom)


def test_a_rank_that_sees_only_its_own_gpu_is_charged_there(seen):
    def case(session):
        _, second = [session.spawn(f"rank{own}", {"HIP_VISIBLE_DEVICES": str(own)}) for own in (0, 1)]
        size = session.vram.size(SIZE)
        second.hipMalloc(size)
        with session.vram.releases(size):
            second.exit()

    assert seen(case).state == "correct"


def test_a_gpu_that_the_case_lacks_is_refused(seen):
    def case(session):
        worker, size, _ = a_buffer_on_each(session)
        with session.vram.releases(size, device=2):
            worker.exit()

    assert "device=2 names no GPU of this case" in seen(case).error


@pytest.mark.quick
def test_partitions_of_a_card_are_counted_once():
    class Probe:
        name = "test"

        def used(self):
            return 5

    shared = Probe()
    cards = Cards([shared, Probe(), shared])
    assert (cards.used(), cards.of_device) == (10, [0, 1, 0])


def test_a_workload_that_leaks_only_on_gpu_1_does_not_work(hip_regress):
    stack = "--device", "virtual", "--runtime", "6.3.3", "--ipc-mode", "legacy"
    run = hip_regress("run", "USE-005", "USE-007", *stack, plant=GPU_1_NEVER_FREES)
    assert run.outcomes == {"USE-005": "regression", "USE-007": "regression"}
    assert [result["symptom"]["gpus"] for result in run.results.values()] == [[1], [1]]
