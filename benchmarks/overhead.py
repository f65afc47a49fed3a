"""What the harness costs over the scripts that it replaces."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from benchmarks.measure import COMMAND, Figure, side_by_side, timed, variants_of, virtual_session
from benchmarks.release import COMMIT, installed_release
from hip_regress import KiB
from hip_regress._calls.symptoms import Failure
from hip_regress._catalogue.catalogue import Catalogue

EXCHANGE = """
from hip_regress import MiB, reproducer

@reproducer("BENCH-001")
def test_exchange(producer, consumer):
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(MiB))
    consumer.hipIpcCloseMemHandle(consumer.hipIpcOpenMemHandle(handle))
"""
SIZE = 64 * KiB


def two_process_case() -> Iterator[Figure]:
    runs = 5

    def case(release: str, environment: Mapping[str, str]) -> float:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_exchange.py").write_text(EXCHANGE)
            options = "--device", "virtual", "--runtime", release, "--cases", folder, "--repeat", str(runs)
            (result,) = variants_of([*COMMAND, "run", "BENCH", *options], environment).values()
        assert result["outcome"] == "passed", result
        return result["seconds"] / runs

    def bare(release: str) -> float:
        script = sys.executable, Path(__file__).with_name("bare_exchange.py"), str(runs)
        return float(subprocess.check_output([*COMMAND, "exec", "--runtime", release, "--", *script])) / runs

    with installed_release() as (released, _):
        for name, release, environment, at_most in (
            ("two-process case", "6.3.3", os.environ, 0.75),
            (f"the same with {COMMIT}", "6.3.3", released, None),
            ("the same on 7.2.4", "7.2.4", os.environ, None),
        ):
            a, b = side_by_side(partial(case, release, environment), partial(bare, release), turns=3)
            yield Figure(f"{name} / bare script", a / b, f"{a:.3f} s, {b:.3f} s", at_most=at_most)


def remote_call() -> Iterator[Figure]:
    count = 5000
    near, far = socket.socketpair()
    if (echo := os.fork()) == 0:
        near.close()
        while message := far.recv(4096):
            far.sendall(message)
        os._exit(0)
    with near, far, virtual_session() as session:
        worker = session.spawn("worker")
        worker.hipGetDevice()
        a, b = side_by_side(
            lambda: timed(lambda: [worker.hipGetDevice() for _ in range(count)]) / count,
            lambda: timed(lambda: [(near.sendall(b"ping"), near.recv(4096)) for _ in range(count)]) / count,
            turns=9,
        )
    os.waitpid(echo, 0)
    yield Figure("remote call / socket round trip", a / b, f"{a * 1e6:.1f} us, {b * 1e6:.1f} us", at_most=3)


def _pool_loop(gpu, rounds):
    stream, source = gpu.hipStreamCreate(), gpu.host_buffer(SIZE)
    for _ in rounds:
        buffer = gpu.hipMallocAsync(SIZE, stream)
        gpu.hipMemcpyAsync(buffer, source, SIZE, stream=stream)
        gpu.hipFreeAsync(buffer, stream)
        gpu.hipStreamSynchronize(stream)
    gpu.hipStreamDestroy(stream)


def _bare_pool_loop(hip, source, rounds):
    _, stream = hip.hipStreamCreate()
    for _ in range(rounds):
        code, buffer = hip.hipMallocAsync(SIZE, stream)
        assert not code
        assert not hip.hipMemcpyAsync(buffer, source, SIZE, hip.hipMemcpyKind.hipMemcpyDefault, stream)[0]
        assert not hip.hipFreeAsync(buffer, stream)[0]
        assert not hip.hipStreamSynchronize(stream)[0]
    hip.hipStreamDestroy(stream)


def _cheap_loop(gpu, rounds):
    for _ in rounds:
        gpu.hipSetDevice(0)
        gpu.hipGetDevice()


def _bare_cheap_loop(hip, _source, rounds):
    for _ in range(rounds):
        assert not hip.hipSetDevice(0)[0]
        assert not hip.hipGetDevice()[0]


def _untraced_hip_python():
    """A worker traces hip-python's functions, and the reference must not pay for that."""
    from hip import hip

    names = ("hipSetDevice", "hipGetDevice", "hipMallocAsync", "hipMemcpyAsync", "hipFreeAsync")
    names += ("hipStreamCreate", "hipStreamSynchronize", "hipStreamDestroy")
    functions = {name: getattr(hip, name).__wrapped__ for name in names}
    return SimpleNamespace(hipMemcpyKind=hip.hipMemcpyKind, **functions)


def _bare_race(gpu, loop, threads, rounds):
    """Like a race, it starts its threads together: one with a head start meets less contention."""
    hip = _untraced_hip_python()
    start = threading.Barrier(threads)

    def run(source):
        start.wait()
        loop(hip, source, rounds)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, [gpu.host_buffer(SIZE) for _ in range(threads)]))


def race_loop() -> Iterator[Figure]:
    with virtual_session() as session:
        worker = session.spawn("worker")

        def compare(name, loops, threads, rounds, calls_a_round, at_most=None):
            def ours():
                worker.race(loops[0], threads=threads, rounds=rounds)

            def bare():
                worker.call(_bare_race, loops[1], threads, rounds)

            ours(), bare()  # warms both
            # Threads that contend are two or three times slower in one turn than in the next.
            a, b = side_by_side(lambda: timed(ours), lambda: timed(bare), turns=151)
            scale = 1e6 / (threads * rounds * calls_a_round)
            detail = f"{a * scale:.1f} us, {b * scale:.1f} us a call"
            return Figure(f"{name} / bare hip-python", a / b, detail, at_most=at_most)

        pool = _pool_loop, _bare_pool_loop
        yield compare("pool race on 1 thread", pool, 1, 500, 4, at_most=1.2)
        yield compare("pool race on 4 threads", pool, 4, 200, 4, at_most=1.2)
        yield compare("cheapest call in a race", (_cheap_loop, _bare_cheap_loop), 1, 5000, 2)


def deadlock_verdict() -> Iterator[Figure]:
    def seconds_to_verdict(proving: bool) -> float:
        with virtual_session("6.1.0") as session:
            if not proving:
                session.supervisor._queues = None
            worker = session.spawn("worker")
            try:
                entry.function(worker, **entry.variants[0].arguments)
                raise SystemExit("POOL-001 did not deadlock")
            except Failure as failure:
                last_progress = max(thread.last().start_ns for thread in worker._child.log.threads())
                session.fail(failure)
            assert "hipFreeAsync" in session.finish().evidence["processes"][0]["stacks"]
            return (time.monotonic_ns() - last_progress) / 1e9

    entry = Catalogue().get("POOL-001")
    a, b = side_by_side(partial(seconds_to_verdict, True), partial(seconds_to_verdict, False), turns=3)
    yield Figure("deadlock to verdict, in seconds", a, f"{b:.1f} s if it is waited out", at_most=2)
