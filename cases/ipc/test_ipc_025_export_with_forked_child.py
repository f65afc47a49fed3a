"""A process can go on exporting buffers after it has forked a child.

A trainer exports a buffer, and forks a helper that never touches the GPU. Later it frees all that it has
exported, and exports a new buffer while the helper still lives.

We found this by reading ROCm's source, and know of no report.
"""

import os

from hip_regress import Bug, Error, Gpu, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue

SIZE = 4 * MiB


def fork_an_idle_child(gpu: Gpu) -> None:
    """The child ends when its parent does."""
    childs_end, parents_end = os.pipe()
    if os.fork() == 0:
        os.close(parents_end)
        os.read(childs_end, 1)
        os._exit(0)


@reproducer("IPC-025")
@variants(has_child={"with a child": True, "alone": control(False)})
def test_export_after_a_fork(producer: Worker, has_child: bool) -> None:
    first = producer.hipMalloc(SIZE)
    producer.hipIpcGetMemHandle(first)
    if has_child:
        producer.call(fork_an_idle_child)
    producer.hipFree(first)
    second = producer.hipMalloc(SIZE)
    with under_test():
        producer.hipIpcGetMemHandle(second)


case_notes(
    test_export_after_a_fork,
    known=[
        Bug(
            Error("hipIpcGetMemHandle", hipErrorInvalidValue),
            title="hipIpcGetMemHandle fails once all exports are freed while a forked child lives",
            trigger=When(
                "hipIpcGetMemHandle",
                earlier=When("hipFree", after="hipIpcGetMemHandle"),
                unseen="while a child that it forked after an export still lives",
            ),
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/d3a0cbab60",
            cause="Once every export is freed, ROCr's Runtime::IPCCreate, in runtime.cpp, closes its server "
            "socket and binds a new one to the same name. The child's copy of the old one keeps that name.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
            checked_to="10.0",
        )
    ],
    workaround="Export one small buffer first, and never free it.",
)
