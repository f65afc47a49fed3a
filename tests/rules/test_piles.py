"""What piles up is told from weights, caches and pools that a process holds at its end."""

import pytest

from hip_regress._matching.history import History
from hip_regress._rules.piles import IDLE, SPENT
from tests.rules.script import SIZE, WHOLE, Script


def compute(hip):
    hip.kernel(buffer := hip.hipMalloc(SIZE))
    return buffer


def load(hip):
    hip.hipMemcpy(buffer := hip.hipMalloc(SIZE), hip.address(), SIZE)
    return buffer


def serve(hip):
    hip.hipMemMap(hip.hipMemAddressReserve(SIZE), SIZE, handle := hip.hipMemCreate(SIZE))
    hip.close(hip.hipMemExportToShareableHandle(handle))


def leave_addresses(hip):
    hip.hipMemUnmap(hip.mapping(), SIZE)


def leave_a_descriptor(hip):
    hip.hipMemExportToShareableHandle(handle := hip.hipMemCreate(SIZE))
    hip.hipMemRelease(handle)


def leave_an_import(hip):
    owner = hip.other("exporter")
    hip.hipIpcOpenMemHandle(owner.hipIpcGetMemHandle(owner.hipMalloc(SIZE)))


@pytest.mark.parametrize(
    ("make", "least", "words"),
    [
        (compute, SPENT, "hipMalloc made 16 buffers, which hold 32.0 MiB,"),
        (lambda hip: hip.hipMalloc(SIZE), IDLE, "100 buffers"),
        (lambda hip: hip.event(0), IDLE, "100 events"),
        (leave_addresses, SPENT, "16 reservations"),
        (leave_a_descriptor, SPENT, "16 descriptors"),
        (leave_an_import, SPENT, "16 imports"),
    ],
)
def test_a_pile_is_named_by_its_line_once_it_is_large_enough(make, least, words):
    for rounds in (least - 1, least):
        hip = Script()
        for _ in range(rounds):
            with hip.at(37):
                make(hip)
        hip.exit()
        piles = [(pile.call.origin.where, pile.count, words in pile.words) for pile in hip.judge().found()]
        assert piles == [("kv.py:37", least, True)] * (rounds == least)


@pytest.mark.parametrize(
    ("make", "then"),
    [
        pytest.param(load, lambda hip, made: None, id="weights that are only loaded"),
        pytest.param(compute, lambda hip, made: hip.kernel(made[3]), id="a cache that is hit once"),
        pytest.param(
            compute, lambda hip, made: [hip.kernel() for _ in range(9)], id="work on unseen pointers"
        ),
        pytest.param(compute, lambda hip, made: hip.hipFree(made[-1]), id="one is given back"),
        pytest.param(compute, lambda hip, made: hip.hipDeviceReset(), id="a reset"),
        pytest.param(compute, lambda hip, made: hip.hipIpcGetMemHandle(made[-1]), id="served to others"),
        pytest.param(lambda hip: hip.hipMalloc(SIZE), lambda hip, made: hip.fill(made[-1]), id="a free list"),
        pytest.param(serve, lambda hip, made: None, id="mapped and exported"),
    ],
)
def test_what_is_merely_held_is_no_pile(make, then):
    hip = Script()
    then(hip, [make(hip) for _ in range(2 * IDLE)])
    assert hip.broken() == []


def test_a_pile_is_found_behind_a_wrapper_and_in_one_test_of_many():
    hip = Script()
    for _ in range(SPENT):
        with hip.at(5, 20, test="leaky"):
            compute(hip)
    for _ in range(SPENT):
        with hip.at(5, 30, test="tidy"):
            hip.hipFree(compute(hip))
    (pile,) = hip.judge().found()
    assert (pile.call.origin.test, pile.call.origin.callers[0].line) == ("leaky", 20)


def test_a_pile_may_grow_by_one_in_each_test():
    hip = Script()
    for number in range(SPENT):
        with hip.at(5, 100 + number, test=f"test_{number}"):
            compute(hip)
    assert hip.broken() == ["pile-up"]


def test_descriptors_are_counted_before_the_exit_closes_them():
    hip, history = Script(), History((), WHOLE)
    for _ in range(SPENT):
        leave_a_descriptor(hip)
    descriptors = [call.results["fd"] for call in hip.calls if "fd" in call.results]
    for call in hip.calls:
        history.add(call)
    history.breaches.note_exit(hip.name)
    hip.calls.clear()
    for fd in descriptors:
        hip.close(fd)
    hip.exit()
    for call in hip.calls:
        history.add(call)
    assert [pile.count for pile in history.breaches.found()] == [SPENT]
