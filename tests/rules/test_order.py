"""Every way in which a program can put one stream's work before a free or an unmap counts."""

from dataclasses import replace

import pytest

from hip_regress._state.moment import Visibility
from tests.rules.script import SIZE, Script


def through_a_peer(hip, user):
    peer, theirs = hip.other(), hip.other().stream()
    peer.hipStreamWaitEvent(theirs, peer.hipIpcOpenEventHandle(hip.hipIpcGetEventHandle(hip.event(user, 6))))
    hip.hipEventSynchronize(hip.hipIpcOpenEventHandle(peer.hipIpcGetEventHandle(peer.event(theirs, 6))))


def through_a_third_stream(hip, user):
    hip.hipStreamWaitEvent(third := hip.stream(), hip.event(user))
    hip.hipStreamSynchronize(third)


def by_a_kernels_event(hip, user):
    hip.hipExtLaunchKernel(stream=user, event=(event := hip.hipEventCreate()), pointers=())
    hip.hipEventSynchronize(event)


def by_polling_device_memory(hip, user):
    hip.kernel(flag := hip.hipMalloc(4), stream=user)
    hip.hipMemcpyAsync(hip.hipHostMalloc(4), flag, 4, hip.stream())


def by_a_graphs_event(hip, user):
    other, event = hip.stream(), hip.event(user)
    graph, _ = hip.graph(other, lambda: hip.hipStreamWaitEvent(other, event, flags=1))
    hip.hipGraphLaunch(graph, other)
    hip.hipStreamSynchronize(other)


WAYS = {
    "its stream": lambda hip, user: hip.hipStreamSynchronize(user),
    "the device": lambda hip, user: hip.hipDeviceSynchronize(),
    "an event": lambda hip, user: hip.hipEventSynchronize(hip.event(user)),
    "polling": lambda hip, user: hip.hipStreamQuery(user),
    "polling an event": lambda hip, user: hip.hipEventQuery(hip.event(user)),
    "a time": lambda hip, user: hip.hipEventElapsedTime(start=hip.event(user), event=hip.event(0)),
    "the null stream": lambda hip, user: hip.hipStreamSynchronize(0),
    "hipMemcpy": lambda hip, user: hip.hipMemcpy(hip.hipMalloc(SIZE), hip.hipHostMalloc(SIZE), SIZE),
    "hipFree": lambda hip, user: hip.hipFree(hip.hipMalloc(SIZE)),
    "hipHostFree": lambda hip, user: hip.hipHostFree(hip.hipHostMalloc(SIZE)),
    "its stream's end": lambda hip, user: hip.hipStreamDestroy(user),
    "another thread": lambda hip, user: hip.other("owner", thread=2).hipStreamSynchronize(user),
    "a pageable copy": lambda hip, user: hip.hipMemcpyAsync(hip.address(), hip.hipMalloc(SIZE), SIZE, user),
    "a host function": lambda hip, user: hip.hipLaunchHostFunc(user),
    "a written value": lambda hip, user: hip.hipStreamWriteValue32(user, hip.hipMalloc(4)),
    "a kernel's flag": lambda hip, user: hip.kernel(hip.hipHostMalloc(4), stream=user),
    "an unseen kernel": lambda hip, user: hip.hipLaunchKernel(stream=user),
    "a copied flag": lambda hip, user: hip.hipMemcpyAsync(hip.hipHostMalloc(4), hip.hipMalloc(4), 4, user),
    "an unknown event": lambda hip, user: hip.hipEventSynchronize(hip.address()),
    "a context": lambda hip, user: hip.hipCtxSetCurrent(),
    **{way.__name__: way for way in (through_a_peer, through_a_third_stream, by_a_kernels_event)},
    **{way.__name__: way for way in (by_polling_device_memory, by_a_graphs_event)},
}
NO_WAYS = {
    "nothing": lambda hip, user: None,
    "another stream": lambda hip, user: hip.hipStreamSynchronize(hip.stream()),
    "another device": lambda hip, user: (hip.hipSetDevice(1), hip.hipDeviceSynchronize()),
    "another process": lambda hip, user: hip.other().hipDeviceSynchronize(),
    "not ready": lambda hip, user: hip.hipStreamQuery(user, code=600),
    "an unawaited event": lambda hip, user: hip.event(user),
    "a kernel": lambda hip, user: hip.kernel(hip.hipMalloc(SIZE), stream=user),
    "a copy": lambda hip, user: hip.hipMemcpyAsync(hip.hipHostMalloc(SIZE), hip.hipMalloc(SIZE), SIZE, user),
}


@pytest.mark.parametrize("way", [*WAYS, *NO_WAYS])
@pytest.mark.parametrize("rule", ["unordered-free", "unmap-in-use"])
def test_only_a_wait_for_the_work_makes_its_memory_safe_to_give_back(rule, way):
    hip = Script()
    user, freeing = hip.stream(blocking=True), hip.stream()
    memory = hip.mapping() if rule == "unmap-in-use" else hip.hipMalloc(SIZE)
    hip.kernel(memory, stream=user)
    use = hip.calls[-1]
    (WAYS | NO_WAYS)[way](hip, user)
    hip.hipMemUnmap(memory, SIZE) if rule == "unmap-in-use" else hip.hipFreeAsync(memory, freeing)
    found = [(breach.rule.name, breach.earlier) for breach in hip.judge().found()]
    assert found == [(rule, use)] * (way in NO_WAYS)
    assert not hip.judge(Visibility()).found()


@pytest.mark.parametrize(
    ("using", "freeing"), [(0, "blocking"), ("blocking", 0), (2, 0), (0, "other"), ("other", 0)]
)
def test_the_null_stream_is_ordered_with_blocking_streams_alone(using, freeing):
    hip = Script()
    streams = {"blocking": hip.stream(blocking=True), "other": hip.stream(), 0: 0, 2: 2}
    hip.fill(buffer := hip.hipMalloc(SIZE), streams[using])
    hip.hipFreeAsync(buffer, streams[freeing])
    assert hip.broken() == ["unordered-free"] * ("other" in (using, freeing))


@pytest.mark.parametrize("is_early", [True, False])
def test_an_event_stands_only_for_the_work_before_its_record(is_early):
    hip = Script()
    buffer, user, freeing = hip.hipMalloc(SIZE), hip.stream(), hip.stream()
    early = hip.event(user)
    hip.fill(buffer, user)
    hip.hipStreamWaitEvent(freeing, early if is_early else hip.event(user))
    hip.hipFreeAsync(buffer, freeing)
    assert hip.broken() == ["unordered-free"] * is_early


def test_a_free_is_not_laid_to_the_buffer_that_another_thread_got_meanwhile():
    """The free is journaled when it returns, after the other thread has got the address and freed it."""
    hip = Script()
    buffer, other = hip.hipMalloc(SIZE), hip.other("owner", thread=2)
    other.hipFree(other.hipMalloc(SIZE, gives=buffer))
    hip.hipFree(buffer)
    times = [(1, 2), (4, 5), (6, 7), (3, 8)]
    hip.calls[:] = [
        replace(call, start_ns=start, end_ns=end) for call, (start, end) in zip(hip.calls, times, strict=True)
    ]
    assert hip.broken() == []
