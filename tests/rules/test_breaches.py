"""What is kept of breaches, and which of them explains a failure."""

import gc

import pytest

from hip_regress._calls.call import Call
from hip_regress._matching.history import History
from hip_regress._rules.breaches import MOST_KEPT, breaches_of
from tests.rules.script import SIZE, WHOLE, Script


def overrun(hip):
    hip.fill(buffer := hip.hipMalloc(SIZE), size=SIZE + 1)
    return buffer


def explanation(hip):
    breach = hip.judge().behind(hip.calls[-1])
    return breach and breach.rule.name


def test_there_is_one_breach_for_each_rule_test_and_line():
    hip = Script()
    for test, *lines in [("a", 1, 8), ("a", 1, 9), ("a", 1, 9), ("a", 2), ("b", 1)]:
        with hip.at(*lines, test=test):
            hip.hipFree(overrun(hip))
    found = [
        (breach.call.origin.test, breach.call.origin.line, breach.count) for breach in hip.judge().found()
    ]
    assert found == [("a", 1, 3), ("a", 2, 1), ("b", 1, 1)]


def test_a_failure_is_explained_only_by_a_breach_on_its_own_objects():
    hip = Script()
    spoilt, sound = overrun(hip), hip.hipMalloc(SIZE)
    hip.hipIpcGetMemHandle(spoilt, code=1)
    assert explanation(hip) == "out-of-range"
    hip.hipIpcGetMemHandle(sound, code=1)
    assert explanation(hip) is None


@pytest.mark.parametrize(
    ("process", "code", "rule"), [("owner", 700, "out-of-range"), ("owner", 999, None), ("peer", 700, None)]
)
def test_a_fault_is_explained_by_an_earlier_breach_in_its_process(process, code, rule):
    hip = Script()
    overrun(hip)
    hip.other(process).hipDeviceSynchronize(code=code)
    assert explanation(hip) == rule
    assert bool(hip.judge().fault_in(process)) == (process == "owner")


@pytest.mark.parametrize("end", ["hang", "crash", "abort by ROCr"])
def test_a_wait_that_never_returns_is_laid_to_a_fault_only_if_rocr_aborts(end):
    hip, history = Script(), History((), WHOLE)
    overrun(hip)
    hip.hipDeviceSynchronize(code=None)
    if end != "hang":
        history.breaches.note_crash(hip.name, None, may_be_a_fault=end != "crash")
    for call in hip.calls:
        history.add(call)
    assert bool(history.breaches.behind(hip.calls[-1])) == (end == "abort by ROCr")


def test_a_peers_fault_is_explained_by_the_owners_free():
    hip = Script()
    peer, buffer = hip.other(), hip.hipMalloc(SIZE)
    peer.hipIpcOpenMemHandle(hip.hipIpcGetMemHandle(buffer))
    hip.hipFree(buffer)
    assert [breach.rule.name for breach in breaches_of(hip.calls, WHOLE)] == ["free-while-open"]
    peer.hipDeviceSynchronize(code=700)
    assert explanation(hip) == "free-while-open"


def test_a_question_explains_its_own_refusal_and_nothing_else():
    hip = Script()
    hip.hipFree(buffer := hip.hipMalloc(SIZE))
    hip.hipPointerGetAttributes(buffer)
    assert hip.broken() == []
    hip.hipPointerGetAttributes(buffer, code=1)
    assert [breach.only_explains for breach in hip.judge().found()] == [True]
    assert explanation(hip) == "use-after-free"
    hip.hipDeviceSynchronize(code=700)
    assert explanation(hip) is None


@pytest.mark.parametrize(("offset", "rule"), [(8, "bad-host-access"), (SIZE, None)])
def test_a_crash_is_the_programs_if_it_lies_in_the_host_buffer_of_a_copy(offset, rule):
    hip, history = Script(), History((), WHOLE)
    hip.hipLaunchHostFunc(0)  # which would explain a hang, and not a crash
    hip.hipMemcpy(hip.hipMalloc(SIZE), host := hip.address(), SIZE, code=None)
    history.breaches.note_crash(hip.name, host + offset)
    for call in hip.calls:
        history.add(call)
    breach = history.breaches.behind(hip.calls[-1])
    assert (breach and breach.rule.name) == rule


@pytest.mark.parametrize(
    ("offset", "is_used", "hides"),
    [(0, True, True), (-8, True, True), (SIZE, True, False), (0, False, False)],
)
def test_it_tells_when_new_memory_may_hide_a_stale_pointer(offset, is_used, hides):
    hip = Script()
    hip.hipFreeAsync(freed := hip.hipMallocAsync(SIZE))
    new = hip.hipMalloc(SIZE, gives=freed + offset)
    if is_used:
        hip.hipMemset(new, 1, SIZE)
    assert hip.judge().may_hide_stale_pointers == hides


def test_what_is_kept_stops_growing():
    def calls_alive():
        gc.collect()
        return sum(isinstance(thing, Call) for thing in gc.get_objects())

    def rounds():
        for _ in range(5 * MOST_KEPT):
            hip.hipFree(buffer := overrun(hip))
            hip.hipFree(buffer, code=1)
            for call in hip.calls:
                history.add(call)
            yield hip.calls[-1]
            hip.calls.clear()

    hip, history = Script(), History((), WHOLE)
    first, *_ = rounds()
    del _
    before = calls_alive()
    assert sum(1 for _ in rounds())
    assert calls_alive() <= before + 10
    assert [breach.count for breach in history.breaches.found()] == [10 * MOST_KEPT] * 2
    assert history.breaches.behind(first).rule.name == "double-free"
