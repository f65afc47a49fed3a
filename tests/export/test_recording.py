"""What the export makes of a case's Python, and what it refuses."""

import contextlib
import itertools
import os
import time
from collections import deque
from dataclasses import dataclass

import pytest

from hip_regress import NULL, MiB, expect, fails_with, rounds, variants
from hip_regress._calls.description import Blob, Operation
from hip_regress._calls.hip import HipCalls
from hip_regress._calls.rocr import RocrCalls
from hip_regress._export import NotExportableError


def branches(worker):
    if worker.hipGetDeviceCount() > 1:
        worker.hipSetDevice(1)


def asserts(worker):
    assert worker.hipGetDevice() == 0


def counts(worker):
    for _ in range(worker.hipGetDeviceCount()):
        worker.hipMalloc(1)


def formats(worker):
    expect(f"device {worker.hipGetDevice()}", 0, equals=0)


def calls_python(worker):
    worker.call(print)


def runs_a_program(workers):
    workers.run(["true"])


def other_fixture(worker, tmp_path):
    worker.hipMalloc(1)


def sleeps(worker):
    time.sleep(100)


def catches(worker):
    try:
        worker.hipMalloc(1)
    except Exception:
        worker.hipMalloc(2)


def suppresses(worker):
    with contextlib.suppress(Exception):
        worker.hipMalloc(1)


def catches_in_a_helper(worker):
    @contextlib.contextmanager
    def tolerated():
        with contextlib.suppress(Exception):
            yield

    with tolerated():
        worker.hipMalloc(1)


def breaks_out(worker):
    for _ in rounds(5):
        worker.hipMalloc(1)
        break
    worker.hipDeviceSynchronize()


def carries_a_value(worker):
    previous = NULL
    for _ in rounds(5):
        worker.hipFree(previous)
        previous = worker.hipMalloc(1)


def counts_rounds(worker):
    total = 0
    for _ in rounds(5):
        worker.hipMalloc(1)
        total += 1
    worker.hipMalloc(total)


def adds_up_results(worker):
    granule = worker.require_vmm()
    total = 0
    for _ in rounds(5):
        worker.hipMalloc(granule)
        total += granule
    worker.hipMalloc(total)


def counts_in_an_object(worker):
    class Tally:
        total = 0

    tally = Tally()
    for _ in rounds(5):
        worker.hipMalloc(1)
        tally.total += 1
    worker.hipMalloc(tally.total)


def zips_rounds(worker):
    for _, size in zip(rounds(3), [1, 1, 2], strict=True):
        worker.hipMalloc(size)


def numbers_threads(worker):
    sizes = [1, 2]
    worker.race(lambda gpu, rounds: gpu.hipMalloc(sizes.pop()), threads=2, rounds=1)


def hides_state(worker):
    sizes = itertools.cycle([1, 1, 2])
    for _ in rounds(3):
        worker.hipMalloc(next(sizes))


def fails_in_two(producer, consumer):
    with fails_with():
        producer.hipMalloc(1)
        consumer.hipMalloc(1)


def uses_the_dead(worker):
    worker.exit()
    worker.hipMalloc(1)


def preloads(workers):
    workers.spawn("other", env={"LD_PRELOAD": "x.so"})


def forks_a_library(worker):
    worker.fork(os.system, "false")


def uses_a_childs_result(worker):
    worker.hipFree(worker.fork(lambda gpu: gpu.hipMalloc(1)))


def collects_from_a_thread(worker):
    sizes = []
    worker.race(lambda gpu, rounds: sizes.append(1), rounds=1)
    worker.hipMalloc(len(sizes))


def uses_a_fixture_in_a_thread(producer, consumer):
    producer.race(lambda gpu, rounds: consumer.hipMalloc(1), rounds=1)


def never_repeats(worker):
    worker.repeat(lambda gpu: gpu.hipMalloc(1), times=0)


def forgets_with(worker, vram):
    vram.returns(64 * MiB)
    worker.hipMalloc(64 * MiB)


def checks_a_few_bytes(worker, vram):
    with vram.returns(MiB):
        worker.hipMalloc(MiB)


def doubles_for_ever(worker):
    size = worker.require_vmm()
    for _ in range(100):
        size += size


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (branches, r"it branches on a value that only the run can give \(test_recording.py:\d+\)"),
        (asserts, "it branches on"),
        (counts, "it counts or indexes with"),
        (formats, "it makes text of"),
        (calls_python, r"it uses \.call"),
        (runs_a_program, r"it uses \.run"),
        (other_fixture, "it uses the fixture `tmp_path`"),
        (sleeps, r"it calls Python's time\.sleep"),
        (catches, "it catches failures"),
        (suppresses, "it catches failures"),
        (catches_in_a_helper, "it catches failures"),
        (breaks_out, "it leaves a loop over rounds early"),
        (carries_a_value, "it keeps a value beyond the round"),
        (counts_rounds, "its rounds differ"),
        (adds_up_results, "its rounds differ"),
        (counts_in_an_object, "its rounds differ"),
        (zips_rounds, "it uses rounds other than in a plain `for`"),
        (numbers_threads, "its threads share Python state"),
        (hides_state, r"it calls Python's builtins\.next"),
        (fails_in_two, r"its fails_with\(\) block holds more than"),
        (uses_the_dead, "it uses worker after that has ended"),
        (preloads, r"it sets a variable for other .* \(test_recording.py:\d+\)"),
        (forks_a_library, "it gives a worker something other than a function of its own"),
        (uses_a_childs_result, "it keeps a value beyond"),
        (collects_from_a_thread, "a function that it gives to a worker changes the case's own variables"),
        (uses_a_fixture_in_a_thread, "one of its threads uses a fixture"),
        (never_repeats, "it runs a function 0 times"),
        (forgets_with, r"it never enters vram\.returns\(\)"),
        (checks_a_few_bytes, "it checks too little memory"),
        (doubles_for_ever, "it computes a value of more than 150 terms"),
    ],
    ids=lambda case: getattr(case, "__name__", ""),
)
def test_refusal_says_why(exported, case, reason):
    with pytest.raises(NotExportableError, match=f"^ACME-001 cannot be exported: {reason}"):
        exported(case)


def test_variables_keep_the_cases_names(exported):
    def case(worker):
        weights = worker.hipMalloc(2 * MiB)
        worker.hipFree(weights)

    assert "  CHECK(hipMalloc(&weights, 2 * MiB));\n  CHECK(hipFree(weights));\n" in exported(case)


def test_a_replay_may_keep_its_chunks_in_pythons_own_types(exported):
    @dataclass
    class Chunk:
        address: int
        handle: int

    def case(worker):
        granule = worker.require_vmm()
        base = worker.hipMemAddressReserve(1 << 30)
        chunks = deque(Chunk(base + at * granule, worker.hipMemCreate(granule)) for at in range(3))
        chunks.popleft()
        last = next(reversed(chunks))
        worker.hipMemMap(last.address, granule, last.handle)

    assert "hipMemMap((char*)base + 2 * granule, granule, 0, handle_3, 0)" in exported(case)


def test_every_described_call_compiles(exported, toolchain):
    def argument(kind):
        return bytes(64) if kind.ctype is Blob else [0, 0] if kind.element else 0

    calls = [call for call in vars(HipCalls).values() if isinstance(call, Operation)]
    calls += [call for call in vars(RocrCalls).values() if isinstance(call, Operation)]
    plans = [
        (call.name, [argument(given.kind) for given in call.inputs], [output.kind for output in call.outputs])
        for call in calls
        if not call.name.startswith("_")
    ]

    def case(worker):
        for name, arguments, kinds in plans:
            given = getattr(worker, name)(*arguments)
            for kind, value in zip(kinds, [given] if len(kinds) == 1 else given or (), strict=True):
                if kind.ctype is not Blob:
                    expect(name, value, equals=0)

    source = exported(case)
    assert all(f"CHECK({call.function}(" in source for call in calls if not call.name.startswith("_"))
    toolchain.check("every_call", source)


def test_unused_support_is_left_out(exported):
    source = exported(lambda worker: worker.hipMalloc(1))
    assert not [word for word in ("vram", "fork", "SCM_RIGHTS", "SKIP", "<thread>") if word in source]


def test_users_text_stays_text(exported, hip_test, toolchain):
    text = 'a "quote" */ ??/\n#error escaped\\\n\r#error escaped \0 \u202e é \ud800 %n \\'

    @variants(label=[text])
    def case(workers, label):
        new, errno, free, größe = (workers.spawn(name) for name in (text, "a b", "a_b", "1"))
        int = new.host_buffer(1)
        free = free.host_buffer(1)
        errno.host_free(free)
        größe.host_expect(int, 1, 0, what=label)
        new.hipMemGetAllocationPropertiesFromHandle(NULL)

    case.__doc__ = f"{text}\n\n{text}"
    source = exported(case, reports=[text], workaround=text, harmful=text)
    toolchain.check("text", source)
    assert not {"\0", "\r", "\u202e"} & set(source)
    test = hip_test(case, reports=[text], harmful=text)
    assert "\n#error" not in test and test.partition("Test Description")[2].split("*/")[1].startswith(
        "\nHIP_TEST"
    )
