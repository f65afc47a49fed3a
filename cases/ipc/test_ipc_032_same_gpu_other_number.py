"""A process that sees only the buffer's own GPU can open its handle.

A trainer sees every GPU, and exports weights from the second. An inference engine is started with that GPU
alone in HIP_VISIBLE_DEVICES, and so knows it as device 0. In the report, the open worked on GPU 0 and on no
other.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker, Workers
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue

SIZE = 2 * MiB


@reproducer("IPC-032", gpus=2, no_cuda_reference="CUDA ignores HIP_VISIBLE_DEVICES")
@variants(gpu={"the second GPU": 1, "the first GPU": control(0)})
def test_open_under_another_number(producer: Worker, workers: Workers, gpu: int) -> None:
    engine = workers.spawn("engine", env={"HIP_VISIBLE_DEVICES": str(gpu)})
    expect("the engine's GPUs", engine.hipGetDeviceCount(), equals=1)
    producer.hipSetDevice(gpu)
    weights = producer.hipMalloc(SIZE)
    producer.write(weights, SIZE, 0xA1)
    handle = producer.hipIpcGetMemHandle(weights)
    with under_test():
        engine.expect_bytes(engine.hipIpcOpenMemHandle(handle), SIZE, 0xA1)


case_notes(
    test_open_under_another_number,
    reports=["https://github.com/vllm-project/vime/pull/418"],
    known=[
        Bug(
            Error("hipIpcOpenMemHandle", hipErrorInvalidValue),
            title="hipIpcOpenMemHandle fails if the importer lacks the exporter's device number",
            trigger=When("hipIpcOpenMemHandle", Fact.NUMBER_UNKNOWN),
            since="7.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/97bc3af918",
            cause="The handle carries the number of the exporter's current device, wherever the buffer is. "
            "hipIpcOpenMemHandle, in hip_memory.cpp, looks that up among the importer's GPUs, and refuses "
            "one that is too high.",
            where="hipIpcOpenMemHandle in CLR's hip_memory.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Let the importer see as many GPUs as the exporter, and list its own GPU first.",
)
