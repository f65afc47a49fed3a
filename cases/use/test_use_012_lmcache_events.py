"""LMCache's server copies an engine's KV cache, in the order that their events give.

The engine shares its cache once. For each request it records a new interprocess event after the work that
fills the cache, and sends the handle. The server makes its stream wait for that event, copies the blocks to
the host, and answers with an event of its own. Each side keeps its last 2,048 exported events, to get round
EVENT-007, and destroys an imported one when the request is done.

The calls were read in LMCache 0.5.7, which makes them through PyTorch.
"""

from hip_regress import Bug, EventHandle, MiB, Stream, Vram, Worker, Wrong
from hip_regress import case_notes, reproducer, under_test, workload
from hip_regress import hipEventDisableTiming, hipEventInterprocess, hipStreamNonBlocking
from hip_regress._catalogue.replay_bugs import RESEEDING, leaks_of_ipc

BLOCK = MiB


def record_and_export(worker: Worker, stream: Stream) -> EventHandle:
    event = worker.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    worker.hipEventRecord(event, stream)
    return worker.hipIpcGetEventHandle(event)


@reproducer("USE-012")
def test_store_blocks(producer: Worker, consumer: Worker, vram: Vram) -> None:
    engine, server, size = producer, consumer, vram.size(256 * MiB)
    cache, stored = engine.hipMalloc(size), server.hipHostMalloc(BLOCK)
    computing, copying = (side.hipStreamCreateWithFlags(hipStreamNonBlocking) for side in (engine, server))
    with under_test():
        mapping = server.hipIpcOpenMemHandle(engine.hipIpcGetMemHandle(cache))
        forward_pass = engine.hold(computing)
        engine.hipMemsetAsync(cache, 0xA1, BLOCK, computing)
        filled = server.hipIpcOpenEventHandle(record_and_export(engine, computing))
        with server.waits_for(forward_pass):
            server.hipStreamWaitEvent(copying, filled)
            server.hipMemcpyAsync(stored, mapping, BLOCK, stream=copying)
            server.hipStreamSynchronize(copying)
        server.host_expect(stored, BLOCK, 0xA1)
        server.hipEventDestroy(filled)

        last_copy = server.hold(copying)
        copied = engine.hipIpcOpenEventHandle(record_and_export(server, copying))
        with engine.waits_for(last_copy):
            engine.hipEventSynchronize(copied)
        engine.hipEventDestroy(copied)

        with vram.releases(size):
            server.hipIpcCloseMemHandle(mapping)
            engine.hipFree(cache)


case_notes(
    test_store_blocks,
    known=[
        Bug(
            Wrong("hipStreamSynchronize"),
            fixed_in="7.2",
            due_to="EVENT-001",
            cause="The server does not wait for the engine's event, so it may store unfinished blocks.",
        ),
        *leaks_of_ipc(),
    ],
)

workload(
    "lmcache-events",
    replay=test_store_blocks,
    software="LMCache",
    source="lmcache/v1/multiprocess/modules/lmcache_driven_transfer.py, in LMCache 0.5.7.post1",
    leaks="for each KV cache of that size whose engine leaves a server that goes on running",
    to_leak_less="restart the server with its engines",
    unaffected_by=RESEEDING,
    turn_off="run LMCache in the engine's own process",
)
