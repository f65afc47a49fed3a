"""A call waits if its return follows the opening of the gate, however slow it is by itself."""

import time

import pytest

from hip_regress import Hang, Wrong, hipEventDisableTiming, hipStreamNonBlocking


def synchronizes(worker, stream):
    worker.hipStreamSynchronize(stream)


def spins(worker, stream):
    def poll(gpu):
        import ctypes

        while ctypes.CDLL("libamdhip64.so").hipStreamQuery(ctypes.c_void_p(stream)):
            pass

    worker.call(poll)


def returns_at_once(worker, stream):
    worker.hipGetDevice()


def is_only_slow(worker, stream):
    worker.call(lambda gpu: time.sleep(0.6))
    worker.hipGetDevice()


@pytest.mark.parametrize(
    ("check", "step", "symptom"),
    [
        ("waits_for", synchronizes, None),
        ("waits_for", spins, None),
        ("waits_for", returns_at_once, Wrong("hipGetDevice")),
        ("waits_for", is_only_slow, Wrong("hipGetDevice")),
        ("does_not_wait_for", synchronizes, Hang("hipStreamSynchronize")),
        ("does_not_wait_for", returns_at_once, None),
        ("does_not_wait_for", is_only_slow, None),
    ],
)
def test_verdict(testbed, observed, check, step, symptom):
    def case(session):
        worker = session.spawn("w")
        stream = worker.hipStreamCreate()
        with getattr(worker, check)(worker.hold(stream)):
            step(worker, stream)

    seen = observed(testbed, case)
    assert (seen.symptom and seen.symptom.pattern(), seen.error) == (symptom, None)
    if isinstance(symptom, Hang):
        assert any("stuck_seconds" in thread for thread in seen.evidence["processes"][0]["threads"])


def test_gate_of_another_worker(testbed, observed):
    def case(session):
        holder, watcher = session.spawn("holder"), session.spawn("watcher")
        stream, flag = holder.hipStreamCreate(), session.supervisor.scratch / "flag"
        gate = holder.hold(stream)

        def raise_flag(gpu, rounds):
            next(rounds)
            gpu.hipStreamSynchronize(stream)
            flag.touch()

        def await_flag(gpu):
            while not flag.exists():
                time.sleep(0.01)

        with holder.meanwhile(raise_flag), watcher.waits_for(gate):
            watcher.call(await_flag)

    assert observed(testbed, case).state == "correct"


def test_call_waits_for_one_gate_and_not_for_another(testbed, observed):
    def case(session):
        worker = session.spawn("w")
        own, other = (worker.hipStreamCreateWithFlags(hipStreamNonBlocking) for _ in range(2))
        event = worker.hipEventCreateWithFlags(hipEventDisableTiming)
        gates = worker.hold(own), worker.hold(other)
        worker.hipEventRecord(event, own)
        with worker.does_not_wait_for(gates[1]), worker.waits_for(gates[0]):
            worker.hipEventSynchronize(event)

    assert observed(testbed, case).state == "correct"


def test_work_behind_a_failed_workers_gate_never_runs(testbed, observed):
    """It may use memory that the failed call took away."""

    def case(session):
        worker, bystander = session.spawn("w"), session.spawn("bystander")
        bystander.hipGetDevice()
        gates.append(worker.hold(worker.hipStreamCreate()))
        with worker.waits_for(gates[0]):
            worker.hipGetDevice()

    gates = []
    assert Wrong("hipGetDevice").matches(observed(testbed, case).symptom)
    assert not gates[0].is_open


def released_before(worker, gate):
    worker.release(gate)
    with worker.does_not_wait_for(gate):
        pass


def released_inside(worker, gate):
    with worker.waits_for(gate):
        worker.release(gate)


def given_a_number(worker, gate):
    with worker.waits_for(int(gate)):
        pass


@pytest.mark.parametrize(
    ("steps", "words"),
    [(released_before, "already open"), (released_inside, "after the block"), (given_a_number, "not a gate")],
)
def test_check_that_could_not_fail_is_an_error(testbed, observed, steps, words):
    def case(session):
        worker = session.spawn("w")
        steps(worker, worker.hold(worker.hipStreamCreate()))

    assert words in observed(testbed, case).error
