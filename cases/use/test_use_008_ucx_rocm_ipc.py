"""UCX moves GPU memory between processes, for MPI and NIXL.

UCX calls ROCr, below HIP. The owner asks which allocation a message lies in, and exports all of it. The peer
attaches that, opens its own buffer to the GPUs, and has a copy engine get or put the message. It keeps the
attachment in a cache, and detaches it only when another allocation turns up at that address. Until then,
or until the peer exits, a buffer that was freed stays in memory on any ROCm.
"""

from hip_regress import Bug, Error, Leak, MiB, Pointer, Ramp, Vram, Worker, Workers
from hip_regress import case_notes, expect, reproducer, under_test, workload
from hip_regress import HSA_EXT_POINTER_TYPE_HSA, HSA_EXT_POINTER_TYPE_UNKNOWN
from hip_regress import HSA_STATUS_ERROR_INVALID_ARGUMENT
from hip_regress._catalogue.entry import real_twin
from hip_regress._session.real import Running
from hip_regress._catalogue.replay_bugs import RESEEDING

MESSAGE = MiB


def transfer(peer: Worker, local: Pointer, remote: Pointer, is_put: bool) -> None:
    _, base, _, local_agent, _ = peer.hsa_amd_pointer_info(local)
    kind, _, _, remote_agent, _ = peer.hsa_amd_pointer_info(remote)
    expect("type of the attached memory", kind, differs_from=HSA_EXT_POINTER_TYPE_UNKNOWN)
    peer.hsa_amd_agents_allow_access(local_agent, base)
    signal = peer.hsa_signal_create()
    if is_put:
        peer.hsa_amd_memory_async_copy(remote, remote_agent, local, local_agent, MESSAGE, signal)
    else:
        peer.hsa_amd_memory_async_copy(local, local_agent, remote, remote_agent, MESSAGE, signal)
    peer.hsa_signal_wait_scacquire(signal)
    peer.hsa_signal_destroy(signal)


def exchange(owner: Worker, peer: Worker, size: int, local: Pointer, stale: Pointer | None = None) -> Pointer:
    """Uses a new buffer and frees it. Returns the attachment, which takes the place of the `stale` one."""
    buffer = owner.hipMalloc(size)
    message = buffer + size - MESSAGE
    owner.write(message, MESSAGE, Ramp(1021))
    kind, base, length, _, _ = owner.hsa_amd_pointer_info(message)
    expect("pointer type", kind, equals=HSA_EXT_POINTER_TYPE_HSA)
    handle = owner.hsa_amd_ipc_memory_create(base, length)
    if stale is not None:
        peer.hsa_amd_ipc_memory_detach(stale)
    attached = peer.hsa_amd_ipc_memory_attach(handle, length)
    remote = attached + (message - base)

    transfer(peer, local, remote, is_put=False)
    peer.expect_bytes(local, MESSAGE, Ramp(1021))
    peer.write(local, MESSAGE, 0xA1)
    transfer(peer, local, remote, is_put=True)
    owner.expect_bytes(message, MESSAGE, 0xA1)
    owner.hipFree(buffer)
    return attached


@reproducer("USE-008", no_cuda_reference="it calls ROCr, which CUDA does not have")
def test_get_and_put(producer: Worker, consumer: Worker, vram: Vram) -> None:
    size, local = vram.size(256 * MiB), consumer.hipMalloc(MESSAGE)
    with under_test():
        exchange(producer, consumer, MESSAGE, local)
        attached = exchange(producer, consumer, size, local)
        with vram.returns(size):
            exchange(producer, consumer, size, local, stale=attached)


case_notes(
    test_get_and_put,
    known=[
        Bug(
            Leak("vram"),
            since="7.2",
            fixed_in="7.12",
            ipc_mode="dmabuf",
            due_to=["IPC-001", "IPC-011"],
            cause="The export and the attach each take a reference in libdrm that ROCr never drops.",
        ),
        Bug(
            Leak("vram"),
            since="7.12",
            fixed_in="7.14",
            ipc_mode="dmabuf",
            due_to="IPC-001",
            cause="The attach takes a reference in libdrm that ROCr never drops.",
        ),
    ],
    blocked_by={"IPC-007": Error("hsa_amd_ipc_memory_create", HSA_STATUS_ERROR_INVALID_ARGUMENT)},
)

workload(
    "ucx-rocm-ipc",
    replay=test_get_and_put,
    software="UCX",
    commit="9466d104a",
    source="https://github.com/openucx/ucx/tree/9466d104a/src/uct/rocm/ipc",
    leaks="for each buffer of that size that is freed after a message has come from it",
    to_leak_less="allocate the buffers for messages once, and keep them",
    unaffected_by={
        **RESEEDING,
        "IPC-001": "Its leak before 6.2 is in HIP, which UCX does not call. The replay shows the other.",
    },
    turn_off="set UCX_TLS=^rocm_ipc",
)


@reproducer("USE-108", no_cuda_reference="it needs UCX's transports for ROCm")
def test_real_open_mpi(workers: Workers, vram: Vram) -> None:
    """Open MPI itself sends GPU memory over UCX, and a buffer that takes another's place frees that one."""
    size = vram.size(256 * MiB)
    mpi = Running(workers, "Open MPI", "mpi_messages.py", size)
    mpi.reach("started")
    with under_test():
        mpi.reach("small buffer")
        mpi.reach("buffer")
        with vram.returns(size):
            mpi.reach("next buffer")
            mpi.require_call("hsa_amd_ipc_memory_detach")
        mpi.finish()


real_twin(test_real_open_mpi, of=test_get_and_put, software="Open MPI")
