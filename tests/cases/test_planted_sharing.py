"""Cases of sharing whose bugs none of our runtimes has, each shown the symptom that was reported."""

import pytest

from hip_regress._runtimes import resolve

THE_PEER_READS_NOTHING = """
    opened = []
    def hipIpcOpenMemHandle(real, pointer, *rest):
        code = real(pointer, *rest)
        opened.append(pointer[0])
        return code
    def hipMemcpy(real, destination, source, *rest):
        return 0 if source in opened else real(destination, source, *rest)
"""
A_LATE_CALL_FAILS = """
    import itertools
    calls = itertools.count(1)
    def {call}(real, *arguments):
        return {code} if next(calls) == 30 else real(*arguments)
"""
A_HIDDEN_GPUS_HANDLE_IS_REFUSED = """
    import os
    def hipIpcOpenMemHandle(real, *arguments):
        return 17 if os.environ.get("HIP_VISIBLE_DEVICES") == "1" else real(*arguments)
"""
THE_WAIT_FAULTS = """
    import os
    def hipStreamWaitEvent(real, *arguments):
        os.abort()
"""
THE_OPEN_WAITS_FOR_THE_DEVICE = """
    import ctypes
    def hipIpcOpenEventHandle(real, *arguments):
        ctypes.CDLL("libamdhip64.so.6").hipDeviceSynchronize()
        return real(*arguments)
"""
A_REFUSAL_KEEPS_264_BYTES = """
    import ctypes
    strdup = ctypes.CDLL(None).strdup
    def hipImportExternalMemory(real, *arguments):
        strdup(b"x" * 263)
        return real(*arguments)
"""
A_BAD_DESCRIPTOR_IS_ACCEPTED = """
    def hipImportExternalMemory(real, *arguments):
        return 0
"""


def result_on(hip_regress, release, id, plant):
    posing = "--runtime", resolve("6.3.3").root, "--rocm-version", release, "--ipc-mode", "dmabuf"
    return hip_regress("run", id, "--device", "virtual", *posing, plant=plant).results[id]


@pytest.mark.parametrize(
    ("id", "release", "plant", "symptom"),
    [
        ("IPC-021", "7.2.4", A_LATE_CALL_FAILS.format(call="hipIpcGetMemHandle", code=1), {"code": 1}),
        ("IPC-021", "7.2.3", A_LATE_CALL_FAILS.format(call="hipIpcOpenMemHandle", code=17), {"code": 17}),
        ("EVENT-007", "7.14", THE_WAIT_FAULTS, {"kind": "crash", "call": "hipStreamWaitEvent"}),
        ("EVENT-008", "7.14", THE_OPEN_WAITS_FOR_THE_DEVICE, {"kind": "hang"}),
        ("EXT-003", "10.1", A_REFUSAL_KEEPS_264_BYTES, {"kind": "leak", "resource": "memory"}),
    ],
    ids=["IPC-021 export", "IPC-021 open", "EVENT-007", "EVENT-008", "EXT-003"],
)
def test_a_reported_symptom_is_the_known_bug_on_its_release(hip_regress, id, release, plant, symptom):
    result = result_on(hip_regress, release, id, plant)
    assert result["outcome"] == "known-bug"
    assert symptom.items() <= result["symptom"].items()


@pytest.mark.parametrize(
    ("id", "plant", "symptom"),
    [
        ("IPC-020", THE_PEER_READS_NOTHING, {"what": "bytes", "process": "consumer"}),
        ("IPC-022", A_HIDDEN_GPUS_HANDLE_IS_REFUSED, {"call": "hipIpcOpenMemHandle", "code": 17}),
        ("EXT-003", A_BAD_DESCRIPTOR_IS_ACCEPTED, {"what": "hipImportExternalMemory", "got": "success"}),
    ],
    ids=["IPC-020", "IPC-022", "EXT-003"],
)
def test_a_symptom_that_nobody_reported_on_this_gpu_is_a_regression(hip_regress, id, plant, symptom):
    result = result_on(hip_regress, "7.2.3", id, plant)
    assert result["outcome"] == "regression"
    assert symptom.items() <= result["symptom"].items()
