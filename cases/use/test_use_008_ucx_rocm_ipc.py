"""UCX moves GPU memory between processes, for MPI and NIXL.

UCX calls ROCr, below HIP. The owner asks which allocation a message lies in, and exports all of it. The peer
attaches that, opens its own buffer to the GPUs, and has a copy engine get or put the message. It keeps the
attachment in a cache, and detaches it only at its end, or when another allocation turns up at that address.
"""

from hip_regress import Bug, Error, Leak, MiB, Pointer, Ramp, Vram, Worker
from hip_regress import case_notes, expect, reproducer, under_test, workload
from hip_regress import HSA_EXT_POINTER_TYPE_HSA, HSA_EXT_POINTER_TYPE_UNKNOWN
from hip_regress import HSA_STATUS_ERROR_INVALID_ARGUMENT

MESSAGE = 2 * MiB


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


@reproducer("USE-008", no_cuda_reference="it calls ROCr, which CUDA does not have")
def test_get_and_put(producer: Worker, consumer: Worker, vram: Vram) -> None:
    size = vram.size(256 * MiB)
    buffer, local = producer.hipMalloc(size), consumer.hipMalloc(MESSAGE)
    message = buffer + size - MESSAGE
    producer.write(message, MESSAGE, Ramp(1021))
    with under_test():
        kind, base, length, _, _ = producer.hsa_amd_pointer_info(message)
        expect("pointer type", kind, equals=HSA_EXT_POINTER_TYPE_HSA)
        attached = consumer.hsa_amd_ipc_memory_attach(
            producer.hsa_amd_ipc_memory_create(base, length), length
        )
        remote = attached + (message - base)

        transfer(consumer, local, remote, is_put=False)
        consumer.expect_bytes(local, MESSAGE, Ramp(1021))
        consumer.write(local, MESSAGE, 0xA1)
        transfer(consumer, local, remote, is_put=True)
        producer.expect_bytes(message, MESSAGE, 0xA1)

        with vram.releases(size):
            producer.hipFree(buffer)
            consumer.hsa_amd_ipc_memory_detach(attached)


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
    leaks="for each buffer of that size that a message has come from or gone to, once it is freed",
    to_leak_less="allocate the buffers for messages once, and keep them",
    # IPC-001 is left out: its leak before 6.2 is in HIP, which UCX does not call.
    depends_on=["IPC-007", "IPC-011", "IPC-012", "IPC-014", "IPC-016", "IPC-017", "IPC-018", "POOL-023"],
    turn_off="set UCX_TLS=^rocm_ipc",
)
