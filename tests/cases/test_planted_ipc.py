"""The IPC checks that none of our runtimes makes fail, each shown a planted symptom."""

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._comparison.recording import disagreements
from hip_regress._results.folder import read_run
from hip_regress._runtimes import resolve

AN_EXPORT_IN_THE_RACE_FAILS = """
    import threading
    def hipIpcGetMemHandle(real, *arguments):
        return real(*arguments) if threading.current_thread() is threading.main_thread() else 1
"""
A_LATER_OPEN_MAPS_OTHER_MEMORY = """
    opens = []
    def hipIpcOpenMemHandle(real, pointer, *rest):
        opens.append(real(pointer, *rest))
        pointer[0] += 4096 * (len(opens) == 3)
        return opens[-1]
"""


@pytest.mark.parametrize(
    ("id", "plant", "symptom"),
    [
        ("IPC-014", AN_EXPORT_IN_THE_RACE_FAILS, {"call": "hipIpcGetMemHandle", "code": 1}),
        ("IPC-014", A_LATER_OPEN_MAPS_OTHER_MEMORY, {"kind": "wrong", "what": "bytes"}),
    ],
    ids=["IPC-014 export", "IPC-014 bytes"],
)
def test_a_reported_symptom_is_the_known_bug_on_its_release(hip_regress, id, plant, symptom):
    posing = "--runtime", resolve("6.3.3").root, "--rocm-version", "7.2.4", "--ipc-mode", "dmabuf"
    result = hip_regress("run", id, "--device", "virtual", *posing, plant=plant).results[id]
    assert result["outcome"] == "known-bug"
    assert symptom.items() <= result["symptom"].items()


ODD_SIZES_ARE_REFUSED = """
    sizes = {}
    def hipMalloc(real, pointer, size):
        code = real(pointer, size)
        sizes[pointer[0]] = size
        return code
    def hipIpcGetMemHandle(real, handle, pointer):
        return 17 if sizes[pointer] % 4096 else real(handle, pointer)
"""
OPENS_AT_THE_OFFSET = """
    def hipIpcOpenMemHandle(real, pointer, *rest):
        code = real(pointer, *rest)
        pointer[0] += 2 << 20
        return code
"""
LAST_IMPORTER_LOSES_ITS_HOLD = """
    import ctypes
    opened = []
    def hipIpcOpenMemHandle(real, pointer, *rest):
        code = real(pointer, *rest)
        opened.append(pointer[0])
        return code
    def hipMemcpy(real, destination, source, *rest):
        code = real(destination, source, *rest)
        if source in opened:
            ctypes.CDLL("libamdhip64.so.6").hipIpcCloseMemHandle(ctypes.c_void_p(source))
        return code
"""


@pytest.mark.parametrize(
    ("id", "plant", "symptom"),
    [
        ("IPC-008", ODD_SIZES_ARE_REFUSED, {"call": "hipIpcGetMemHandle", "code": 17}),
        ("IPC-009", OPENS_AT_THE_OFFSET, {"what": "bytes at the opened pointer"}),
        ("IPC-016", LAST_IMPORTER_LOSES_ITS_HOLD, {"what": "VRAM held"}),
    ],
    ids=["IPC-008", "IPC-009", "IPC-016"],
)
def test_a_case_that_passes_everywhere_can_fail(hip_regress, id, plant, symptom):
    result = hip_regress("run", id, "--device", "virtual", plant=plant).results[id]
    assert result["outcome"] == "regression"
    assert symptom.items() <= result["symptom"].items()


ABORTS_AT_EXIT = """
    import atexit, os
    if WORKER == "{}":
        atexit.register(os.abort)
"""


@pytest.mark.parametrize(
    ("ipc_mode", "culprit", "outcomes"),
    [
        # IPC-017 strikes other cases only now and then, so it does not excuse a crash in every run.
        ("dmabuf", "producer", {"IPC-009": "regression", "IPC-017": "known-bug"}),
        ("dmabuf", "consumer", {"IPC-009": "regression"}),
        ("legacy", "producer", {"IPC-009": "regression", "IPC-017": "regression"}),
    ],
)
def test_only_a_dmabuf_exporters_crash_at_exit_is_known(hip_regress, ipc_mode, culprit, outcomes):
    options = "--device", "virtual", "--ipc-mode", ipc_mode
    finished = hip_regress("run", *outcomes, *options, plant=ABORTS_AT_EXIT.format(culprit))
    assert finished.outcomes.items() >= outcomes.items()
    assert any(disagreements(Catalogue(), read_run(finished.out))) == ("regression" in outcomes.values())
