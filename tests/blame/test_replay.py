"""From a recording to the steps of a case, with no GPU."""

from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest

from hip_regress import Error, GiB, Hang, Leak, MiB
from hip_regress._blame.experiment import Experiment
from hip_regress._blame.leak_checks import about, with_check
from hip_regress._blame.lineage import Lineage
from hip_regress._blame.naming import Lab
from hip_regress._blame.races import as_race
from hip_regress._blame.replays import Replays
from hip_regress._blame.reproducer import as_written
from hip_regress._blame.translation import NoReplayError, translate
from hip_regress._calls.call import Call
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._diagnose.recording import Recording
from hip_regress._export.python import python_steps
from hip_regress._release import Release

CATALOGUE = Catalogue()
HANDLE = b"h" * 64


class Recorded:
    """A program's calls. Each method makes one, whose keywords are its arguments, and `gives` its results."""

    def __init__(self):
        self.recording, self.last = Recording(), None
        self._addresses = count(1 << 40, 1 << 36)

    def __getattr__(self, function):
        def call(gives=None, by="secret-name", on=0, code=0, **arguments):
            results = {gives: next(self._addresses)} if isinstance(gives, str) else gives or {}
            self.last = Call(function, by, on, arguments, results, code)
            self.recording.add(self.last)
            return next(iter(results.values()), None)

        return call

    def slice(self):
        with closing(Lineage(self.recording)) as lineage:
            return lineage.leading_to([self.last.serial], self.last.serial)

    def replay(self, is_leak=False):
        return translate(self.slice(), None if is_leak else self.last.serial, {}, True)


@pytest.fixture
def hip():
    made = Recorded()
    yield made
    made.recording.close()


def stack(is_hardware=False):
    traits = StackTraits("virtual", Release(7, 2, 4), "dmabuf", "amdgpu-dkms", "gfx90a", "assertions")
    device = SimpleNamespace(info=SimpleNamespace(vram_total=8 * GiB))
    return SimpleNamespace(traits=traits, testbed=SimpleNamespace(device=device, is_hardware=is_hardware))


def text(program):
    return python_steps(as_written(program))


def begun(hip, symptom):
    experiment = Experiment(stack(), symptom, 1)
    assert experiment.begin(hip.replay(isinstance(symptom, Leak)), CATALOGUE)
    return experiment


def test_a_replay_has_the_calls_but_no_name_code_or_data_of_the_programs(hip):
    buffer = hip.hipMallocPitch({"pointer": 1 << 50, "pitch": 1024}, height=2048)
    hip.hipMemsetAsync(pointer=buffer + 16, byte=0x5E, size=64, stream=0)
    hip.hipMemcpyHtoD(destination=buffer, source=0x7FFF0000, size=256)
    hip.hipLaunchKernel(stream=0, pointers=(buffer, 0xDEAD0000))
    hip.hipIpcGetMemHandle({"handle": HANDLE}, pointer=buffer)
    hip.hipIpcOpenMemHandle(by="other-secret", handle=HANDLE, flags=1, code=17)
    assert text(hip.replay()) == [
        "pointer = producer.hipMalloc(2 * MiB)",
        "producer.hipMemsetAsync(pointer + 16, 0, 64)",
        "buffer = producer.host_buffer(256)",
        "producer.hipMemcpy(pointer, buffer, 256)",
        "producer.hipMemsetAsync(pointer, 0, 1, NULL)",
        "handle = producer.hipIpcGetMemHandle(pointer)",
        "with under_test():",
        "    consumer.hipIpcOpenMemHandle(handle)",
    ]


def test_a_descriptor_is_sent_while_it_is_still_open(hip):
    handle = hip.hipMemCreate("handle", size=2 * MiB, handle_type=1)
    hip.hipMemExportToShareableHandle({"fd": 7}, handle=handle)
    hip.send({"message": 1}, fd=7)
    hip.close(fd=7)
    hip.receive({"fd": 9}, by="peer", message=1)
    hip.hipMemImportFromShareableHandle(by="peer", fd=9, by_value=True, code=1)
    assert text(hip.replay())[2:] == [
        "fd_2 = producer.send_descriptor(fd, consumer)",
        "producer.close(fd)",
        "with under_test():",
        "    consumer.hipMemImportFromShareableHandle(fd_2)",
    ]


def test_each_call_has_its_threads_device(hip):
    hip.hipSetDevice(on=1, device=1)
    hip.hipMalloc("pointer", on=1, size=MiB)
    hip.hipMalloc(on=2, size=MiB, code=2)
    steps = [line.strip() for line in text(hip.replay()) if "worker" in line]
    assert steps == [
        f"worker.hip{call}" for call in ("SetDevice(1)", "Malloc(MiB)", "SetDevice(0)", "Malloc(MiB)")
    ]


def test_a_value_that_no_call_gave_cannot_be_replayed(hip):
    hip.hipFree(pointer=0xBAD000, code=1)
    with pytest.raises(NoReplayError, match="its pointer"):
        hip.replay()


def test_only_a_host_function_that_may_still_run_holds_a_stream(hip):
    done, held = hip.hipStreamCreate("stream"), hip.hipStreamCreate("stream")
    for stream in (done, held):
        hip.hipLaunchHostFunc(stream=stream, function=0x1234, data=0)
    hip.hipStreamSynchronize(stream=done)
    hip.hipMallocAsync(size=MiB, stream=0, code=None)
    experiment = begun(hip, Hang("hipMallocAsync"))
    (suspect,) = experiment.suspects
    assert suspect.id == "POOL-020"
    assert text(experiment.as_case(experiment.meeting(suspect))) == [
        "stream = worker.hipStreamCreate()",
        "gate = worker.hold(stream)",
        "with under_test():",
        "    worker.hipMallocAsync(MiB)",
        "worker.release(gate)",
    ]


def test_a_cause_is_found_behind_any_number_of_other_calls(hip):
    buffer = hip.hipMalloc("pointer", size=128 * MiB)
    hip.hipIpcGetMemHandle({"handle": HANDLE}, pointer=buffer)
    for _ in range(8000):
        hip.hipMemset(pointer=buffer, byte=0, size=8)
        hip.hipFree(pointer=hip.hipMalloc("pointer", size=4096))
    hip.hipFree(pointer=buffer)
    assert len(hip.slice()) < 700
    experiment = begun(hip, Leak("vram"))
    assert text(experiment.as_case(experiment.meeting(CATALOGUE.get("IPC-011")))) == [
        "pointer = worker.hipMalloc(128 * MiB)",
        "worker.hipIpcGetMemHandle(pointer)",
        "with under_test(), vram.releases(128 * MiB):",
        "    worker.hipFree(pointer)",
    ]


def test_a_small_leak_is_added_up_after_a_first_round(hip):
    hip.hipStreamCreate("stream")
    hip.hipFree(pointer=hip.hipMalloc("pointer", size=MiB))
    assert text(with_check(hip.replay(is_leak=True), Leak("vram")))[3:5] == [
        "with under_test(), vram.returns(256 * MiB):",
        "    for _ in rounds(128):",
    ]


def test_a_leak_of_mapped_memory_is_shown_at_a_larger_size(hip):
    slot = hip.hipMemAddressReserve("pointer", size=8 * MiB) + 4 * MiB
    hip.hipMemMap(
        pointer=slot, size=2 * MiB, offset=0, handle=(handle := hip.hipMemCreate("handle", size=2 * MiB))
    )
    hip.hipMemRelease(handle=handle)
    hip.hipMemUnmap(pointer=slot, size=2 * MiB)
    assert text(with_check(hip.replay(is_leak=True), Leak("vram")))[2:] == [
        "worker.hipMemMap(pointer + 128 * MiB, 64 * MiB, handle)",
        "with under_test(), vram.releases(64 * MiB):",
        "    worker.hipMemRelease(handle)",
        "    worker.hipMemUnmap(pointer + 128 * MiB, 64 * MiB)",
    ]


def test_what_a_replay_still_holds_is_not_checked_for_a_leak(hip):
    buffer = hip.hipMalloc("pointer", size=128 * MiB)
    hip.hipIpcGetMemHandle({"handle": HANDLE}, pointer=buffer)
    hip.hipIpcOpenMemHandle("pointer", by="peer", handle=HANDLE, flags=1)
    assert with_check(hip.replay(is_leak=True), Leak("vram")) is None


def test_another_buffers_leak_does_not_pass_for_this_ones(hip):
    exported, plain = (hip.hipMalloc("pointer", size=size) for size in (128 * MiB, 64 * MiB))
    hip.hipIpcGetMemHandle({"handle": HANDLE}, pointer=exported)
    hip.hipFree(pointer=exported)
    hip.hipFree(pointer=plain)
    its_own = about(hip.replay(is_leak=True), {str(hip.last.serial)}, and_last_releases=False)
    assert [step.operation for step in its_own] == ["spawn", "hipMalloc", "hipFree"]


def test_a_leak_in_a_process_that_has_ended_is_no_suspect(hip):
    buffer = hip.hipMalloc("pointer", size=128 * MiB)
    hip.hipIpcGetMemHandle({"handle": HANDLE}, pointer=buffer)
    hip.hipIpcCloseMemHandle(
        by="peer", pointer=hip.hipIpcOpenMemHandle("pointer", by="peer", handle=HANDLE, flags=1)
    )
    hip.exit(by="peer")
    hip.hipFree(pointer=buffer)
    assert [entry.id for entry in begun(hip, Leak("vram")).suspects] == ["IPC-011"]
    replay = hip.replay(is_leak=True)
    peer = next(step.process for step in replay if step.operation == "exit")
    assert with_check(replay, Leak("vram", process=peer), is_round_trip=True) is None


def test_a_free_that_came_too_soon_is_replayed_in_its_place(hip):
    buffer = hip.hipMalloc("pointer", size=128 * MiB)
    hip.hipIpcGetMemHandle({"handle": HANDLE}, pointer=buffer)
    opened = hip.hipIpcOpenMemHandle("pointer", by="peer", handle=HANDLE, flags=1)
    hip.hipFree(pointer=buffer)
    hip.hipIpcCloseMemHandle(by="peer", pointer=opened)
    assert [step.operation for step in begun(hip, Leak("vram")).replay.steps[-2:]] == [
        "hipIpcCloseMemHandle",
        "hipFree",
    ]


def test_shrinking_does_not_slip_to_another_bug_and_folds_what_repeats(hip):
    event, stream = hip.hipEventCreateWithFlags("event", flags=6), hip.hipStreamCreate("stream")
    hip.hipIpcGetEventHandle({"handle": HANDLE}, event=event)
    opened = hip.hipIpcOpenEventHandle("event", by="peer", handle=HANDLE)
    for _ in range(35):
        hip.hipEventRecord(event=event, stream=stream)
    hip.hipStreamWaitEvent(by="peer", stream=0, event=opened, code=1)
    experiment = begun(hip, Error("hipStreamWaitEvent", 1))
    experiment.fails = lambda program: True  # With no record at all, EVENT-009 gives the same error.
    assert [entry.id for entry in experiment.suspects] == ["EVENT-004"]
    assert "for _ in rounds(33):" in text(experiment.meeting(experiment.suspects[0]))
    assert any("hipEventRecord" in line for line in text(experiment.shrunk(experiment.replay)))


def test_shrinking_keeps_the_destroy_that_should_have_removed_a_file(hip):
    event = hip.hipEventCreateWithFlags("event", flags=6)
    hip.hipIpcGetEventHandle({"handle": HANDLE}, event=event)
    hip.hipEventDestroy(event=event)
    experiment = begun(hip, Leak("files"))
    experiment.fails = lambda program: any(step.operation == "hipIpcGetEventHandle" for step in program)
    assert experiment.shrunk(experiment.replay).steps[-1].operation == "hipEventDestroy"


def test_shrinking_never_tries_steps_that_break_a_rule(hip):
    address = hip.hipMemAddressReserve("pointer", size=2 * MiB)
    hip.hipMemMap(pointer=address, size=2 * MiB, offset=0, handle=hip.hipMemCreate("handle", size=2 * MiB))
    hip.hipMemSetAccess(pointer=address, size=2 * MiB, device=0, flags=3)
    hip.hipMemset(pointer=address, byte=0, size=8, code=999)
    experiment = begun(hip, Error("hipMemset", 999))
    experiment.fails = lambda program: True
    assert experiment.shrunk(experiment.replay) == experiment.replay


def test_threads_race_with_the_round_that_each_was_repeating(hip):
    streams = {thread: hip.hipStreamCreate("stream", on=thread) for thread in (1, 2)}
    for _ in range(4):
        for thread, stream in streams.items():
            hip.hipFreeAsync(
                on=thread,
                pointer=hip.hipMallocAsync("pointer", on=thread, size=MiB, stream=stream),
                stream=stream,
            )
    hip.hipMallocAsync(on=1, size=MiB, stream=streams[1], code=None)
    threads = {str(call.serial): call.thread for call in hip.slice()}
    race = as_race(hip.replay(), "secret-name", threads, Experiment(stack(), Hang(), 1).is_valid)
    assert [line.strip() for line in text(race) if line] == [
        "with under_test():",
        "def thread(gpu, rounds):",
        "stream = gpu.hipStreamCreate()",
        "for _ in rounds:",
        "gpu.line_up()",
        "pointer = gpu.hipMallocAsync(MiB, stream=stream)",
        "gpu.hipFreeAsync(pointer, stream=stream)",
        "worker.race(thread, threads=8, rounds=200)",
    ]


@pytest.mark.parametrize(
    ("size", "is_fault", "why"),
    [(5 * GiB, False, "more than half of the GPU's memory"), (MiB, True, "make the GPU fault")],
)
def test_a_real_gpu_gets_no_replay_that_is_unbounded_or_faults(hip, size, is_fault, why):
    hip.hipMemset(pointer=hip.hipMalloc("pointer", size=size), byte=0, size=8, code=700)
    watch = SimpleNamespace(recording=hip.recording, addresses=["0000:03:00.0"])
    with closing(Replays(watch, Lab(stack(is_hardware=True), None, CATALOGUE, False))) as replays:
        shown = replays.examine(hip.last, Error("hipMemset", 700), is_fault, None)
    assert why in shown.doubt and not shown.reproducer
