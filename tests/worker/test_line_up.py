"""`line_up` in a race. That it finds a deadlock is tested with POOL-001."""

import time

from hip_regress import expect


def test_no_thread_goes_on_before_all_have_come_or_ended(testbed, observed):
    steps = {"quick": 0, "slow": 0}

    def quick(gpu, rounds):
        for number in rounds:
            steps["quick"] += 1
            gpu.line_up()
            expect("rounds that the slow thread began", steps["slow"], at_least=min(number + 1, 5))

    def slow(gpu, rounds):
        for _ in range(5):
            time.sleep(0.01)
            steps["slow"] += 1
            gpu.line_up()

    seen = observed(testbed, lambda session: session.spawn("w").race(quick, slow, rounds=10))
    assert seen.state == "correct", seen.symptom or seen.error


def test_threads_that_wait_for_a_stuck_one_do_not_hide_its_hang(testbed, observed):
    def waiting(gpu, rounds):
        gpu.line_up()

    def stuck(gpu, rounds):
        import threading

        threading.Event().wait()

    seen = observed(testbed, lambda session: session.spawn("w").race(waiting, stuck, rounds=1))
    assert seen.symptom.kind == "hang"


def test_it_is_an_error_outside_a_race(testbed, observed):
    assert "call it in their body" in observed(testbed, lambda session: session.spawn("w").line_up()).error
