"""Whatever a case does with a failure, it reaches the verdict. Each of these runs real workers."""

import atexit
import contextlib
import ctypes
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from hip_regress import Crash, Error, Hang, Leak, Wrong, expect, fails_with, require, under_test

WRONG, BAD_FREE = Wrong("x"), Error("hipFree", 1)


def check_fails(*_):
    expect("x", 1, equals=2)


def segfault(gpu):
    ctypes.string_at(0)


def aborts_at_exit(gpu):
    atexit.register(os.abort)


def hangs_at_exit(gpu):
    atexit.register(time.sleep, 1000)


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


def catches_a_check(*_):
    with contextlib.suppress(Exception):
        check_fails()


def catches_a_crash(worker):
    with pytest.raises(Exception, match="crashes"):
        worker.call(segfault)
    worker.hipGetDevice()


def catches_a_hang(worker):
    for _ in range(100):  # only the first may take a deadline
        with contextlib.suppress(Exception):
            worker.call(lambda gpu: time.sleep(1000))


def catches_the_wrong_code(worker):
    with contextlib.suppress(Exception), fails_with(2):
        worker.hipFree(1)


def catches_an_error_code(worker):
    with contextlib.suppress(Exception):
        worker.hipFree(1)


def catches_in_the_worker_and_kills_it(worker):
    worker.call(catches_a_check)
    worker.kill()


def skips_after_a_failure(worker):
    worker.race(catches_a_check, threads=2, rounds=1)
    require(False, "too late")


def leaves_its_race_by_an_error_code(worker):
    with fails_with(), worker.meanwhile(lambda gpu, rounds: gpu.hipSetDevice(99)):
        worker.hipFree(1)


def drives_it_from_threads(worker):
    def steps(size):
        for _ in range(50):
            expect("size", worker.hipMemGetAddressRange(buffer := worker.hipMalloc(size))[1], equals=size)
            worker.hipFree(buffer)

    threads = [threading.Thread(target=steps, args=(size,)) for size in (4096, 8192)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@pytest.fixture
def run(testbed, observed):
    hasty = replace(testbed, timeout_scale=0.1)
    return lambda case: observed(hasty, case)


@pytest.mark.parametrize(
    ("steps", "symptom"),
    [
        (catches_a_crash, Crash("segfault", "SIGSEGV")),
        (catches_a_hang, Hang("<lambda>")),
        (catches_the_wrong_code, BAD_FREE),
        (catches_an_error_code, None),
        (catches_in_the_worker_and_kills_it, WRONG),
        (skips_after_a_failure, WRONG),
        (drives_it_from_threads, None),
        (lambda worker: in_thread(worker.hipFree, 1), BAD_FREE),
        (lambda worker: worker.call(lambda gpu: in_thread(gpu.hipFree, 1)), BAD_FREE),
        (lambda worker: worker.fork(catches_a_check), WRONG),
        (lambda worker: worker.call(lambda gpu: pytest.fail("no")), Wrong("assertion")),
        (lambda worker: worker.race(lambda gpu, rounds: gpu.hipGetDevice(), threads=2, rounds=1), None),
    ],
)
@pytest.mark.quick
def test_failure_counts_under_test(run, steps, symptom):
    def case(session):
        worker = session.spawn("w")
        with under_test():
            steps(worker)

    seen = run(case)
    assert (seen.symptom and seen.symptom.pattern(), seen.error, seen.further) == (symptom, None, ())
    assert seen.under_test == bool(symptom)


def test_race_whose_block_was_left_is_still_joined(run):
    seen = run(lambda session: leaves_its_race_by_an_error_code(session.spawn("w")))
    assert Error("hipSetDevice").matches(seen.symptom)


def test_race_that_failed_under_test_counts_there_though_it_is_joined_later(run):
    def case(session):
        worker = session.spawn("w")
        with under_test(), worker.meanwhile(lambda gpu, rounds: gpu.hipFree(1)):
            time.sleep(0.3)
            worker.hipFree(1)

    seen = run(case)
    assert (seen.symptom.pattern(), seen.under_test, seen.further) == (BAD_FREE, True, ())


def test_thread_that_outlives_its_case_is_an_error_there_and_nowhere_else(run):
    go = threading.Event()
    late = threading.Thread(target=lambda: go.wait() and catches_a_check())

    def successor(session):
        go.set()
        late.join()
        session.spawn("w").hipGetDevice()

    first = run(lambda session: late.start())
    assert run(successor).failures == () and "join it" in first.error


def test_function_that_the_runtime_lacks_is_unsupported_though_caught(run):
    seen = run(lambda session: catches(session.spawn("w").hipMemGetHandleForAddressRange, 4096, 4096))
    assert "has no hipMemGetHandleForAddressRange" in seen.unsupported


def asserts():
    assert not "true"


def catches(function, *arguments, **named):
    with contextlib.suppress(Exception, pytest.fail.Exception):
        function(*arguments, **named)


def asserts_in_a_future():
    with ThreadPoolExecutor() as pool:
        pool.submit(asserts)


@pytest.mark.parametrize(
    ("steps", "symptom"),
    [
        (catches_a_check, WRONG),
        (lambda: catches(asserts), Wrong("assertion")),
        (lambda: catches(pytest.fail, "no"), Wrong("assertion")),
        (asserts_in_a_future, Wrong("assertion")),
        (lambda: in_thread(check_fails), WRONG),
        (lambda: in_thread(asserts), Wrong("assertion")),
        (lambda: in_thread(pytest.fail, "no"), Wrong("assertion")),
        (lambda: threading.Timer(0.01, check_fails).start(), WRONG),
    ],
)
def test_failure_in_the_cases_own_process(testbed, observed, steps, symptom):
    seen = observed(testbed, lambda session: steps())
    assert (seen.symptom.pattern(), seen.further) == (symptom, ())
    assert seen.evidence["location"].startswith("test_unseen") or symptom == Wrong("assertion")


def generator(gpu, rounds):
    yield gpu.hipFree(1)


def never_enters(session, worker):
    fails_with(1)
    worker.hipFree(1)


def keeps_unentered(session, worker):
    session.kept = worker.meanwhile(generator)
    worker.hipGetDevice()


def skips_the_end_of_a_check(session, worker):
    with fails_with(), session.resources.returns(worker):
        worker.hipFree(1)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (lambda session, worker: None, "used no worker"),
        (never_enters, "fails_with() was never entered"),
        (keeps_unentered, "meanwhile() was never entered"),
        (lambda session, worker: under_test() and None, "under_test() was never entered"),
        (lambda session, worker: worker.call(lambda gpu: bool(fails_with())), "never entered"),
        (skips_the_end_of_a_check, "an exception left the block of resources.returns()"),
        (lambda session, worker: worker.race(generator, rounds=3), "without `async` and `yield`"),
        (lambda session, worker: worker.race(generator, rounds=0), "0 rounds"),
        (lambda session, worker: worker.race(lambda gpu, _: gpu.hipGetDevice(), rounds=9), "none of its 9"),
        (lambda session, worker: worker.repeat(lambda gpu: generator(gpu, ()), 2), "the step never ran"),
        (lambda session, worker: in_thread(lambda: 1 / 0), "ZeroDivisionError"),
        (lambda session, worker: catches(worker.race, lambda gpu, _: 1 / 0, rounds=1), "ZeroDivisionError"),
        (lambda session, worker: catches(worker.call, lambda gpu: worker), "cannot send the function"),
        (lambda session, worker: worker.kill() or catches(worker.hipFree, 1), "after it has ended"),
    ],
)
def test_case_that_checked_nothing_is_an_error(run, steps, words):
    assert words in run(lambda session: steps(session, session.spawn("w"))).error


@pytest.mark.parametrize(
    ("first", "at_exit", "second"),
    [
        (lambda gpu: gpu.hipFree(1), aborts_at_exit, Crash("exit", "SIGABRT", process="peer")),
        (segfault, hangs_at_exit, Hang("exit", process="peer")),
    ],
)
def test_failure_of_a_peer_is_seen_beside_the_first(run, first, at_exit, second):
    def case(session):
        peer, worker = session.spawn("peer"), session.spawn("w")
        peer.call(at_exit)
        peer.hold(peer.hipStreamCreate())
        worker.call(first)

    seen = run(case)
    assert (seen.symptom.process, [failure.symptom for failure in seen.further]) == ("w", [second])


@pytest.mark.parametrize(("threads", "further"), [([1, 1], [Leak("threads")]), ([1, 0], [])])
def test_one_leak_does_not_hide_another_that_shows_again(run, threads, further):
    counts = iter(threads)

    def leak(gpu, count):
        os.dup(1)
        for _ in range(count):
            threading.Thread(target=time.sleep, args=(1000,), daemon=True).start()

    def case(session):
        worker = session.spawn("w")
        with session.resources.returns(worker):
            worker.call(leak, next(counts))

    seen = run(case)
    assert seen.symptom == Leak("descriptors", amount=1, after="leak()", process="w")
    assert [failure.symptom.pattern() for failure in seen.further] == further


def test_worker_that_gave_a_wrong_value_is_not_asked_to_exit(run):
    """On ROCm 7.2.4, the worker that leaks in POOL-010 would go on to free its memory twice."""

    def case(session):
        peer, worker = session.spawn("peer"), session.spawn("w")
        peer.call(aborts_at_exit)
        worker.call(aborts_at_exit)
        expect("x", worker.hipGetDevice(), equals=2)

    assert [failure.symptom.process for failure in run(case).further] == ["peer"]


def test_peer_whose_work_waits_for_a_step_that_never_came_is_excused(run):
    def queue_endless_work(gpu):
        gpu.hold(gpu.hipStreamCreate())  # only the worker itself can open this gate
        hangs_at_exit(gpu)

    def case(session):
        peer, worker = session.spawn("peer"), session.spawn("w")
        peer.call(queue_endless_work)
        worker.hipFree(1)

    seen = run(case)
    assert (seen.symptom.pattern(), seen.further) == (BAD_FREE, ())


@pytest.mark.parametrize("is_asked", [False, True])
def test_an_error_code_that_is_left_in_a_future_is_no_pass(testbed, observed, is_asked):
    def case(session):
        worker = session.spawn("w")
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(worker.hipFree, 1)
        if is_asked:
            with fails_with(1):
                future.result()

    seen = observed(testbed, case)
    assert seen.state == "correct" if is_asked else "nobody asked a future in which hipFree" in seen.error
