"""Real logs of the pinned releases, as people save and paste them, and other software's messages."""

import codecs
import gzip
import json
import pickle
import random
import re
import sys
from functools import cache

import pytest

from hip_regress import Crash, Error, Hang
from hip_regress._diagnose.log import Log, read_log

RELEASES = ("6.0.2", "6.1.0", "6.3.3", "6.4.3", "7.2.4")
# Its own output lands in the middle of the log.
FREES_TWICE = """
from ctypes import *
hip, buffer = CDLL("libamdhip64.so"), c_void_p()
hip.hipMalloc(byref(buffer), c_size_t(4 << 20))
hip.hipFree(buffer)
print("progress: 50%", end="", flush=True)
hip.hipFree(buffer)
hip.hipGetLastError()
"""
# It asks for memory that can be shared by descriptor.
SHARES = """
from ctypes import *
hip, handle = CDLL("libamdhip64.so"), c_void_p()
properties = (c_int * 8)(1, 1, 1)
hip.hipInit(0)
hip.hipMemCreate(byref(handle), c_size_t(4 << 20), properties, c_uint64(0))
"""


@pytest.fixture(scope="module")
def log_of(hip_regress):
    @cache
    def made(release, program=FREES_TWICE, level=3):
        command = ["sh", "-c", 'exec "$@" 2>&1', "sh", sys.executable, "-c", program]
        return hip_regress("exec", "--runtime", release, "--", *command, env={"AMD_LOG_LEVEL": level}).stdout

    return made


@pytest.fixture
def from_log(ask, tmp_path):
    def run(log, *options):
        (tmp_path / "log").write_text(log)
        out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        status, said = ask("diagnose", "--log", tmp_path / "log", "--out", out, *options)
        return status, said, json.loads((out / "diagnosis.json").read_text())

    return run


def read(text):
    return Log(text.splitlines(keepends=True), [])


def symptoms(log):
    return [sighting.symptom for sighting in log.sightings if not sighting.is_supposed]


def up_to(log, text):
    return log[: log.index("\n", log.index(text)) + 1]


@pytest.mark.parametrize(("release", "level"), [*((release, 3) for release in RELEASES), ("7.2.4", 4)])
def test_every_releases_log_gives_the_calls_and_blames_no_bug_for_a_double_free(
    log_of, from_log, release, level
):
    log = read(log_of(release, level=level))
    (seen,), (made, first, second) = log.sightings, log.calls.trace.calls
    assert (seen.symptom, seen.history.view.has_all_calls) == (Error("hipFree", 1), True)
    assert made.arguments == {"size": 4 << 20} and made.results == first.arguments == second.arguments != {}
    status, said, found = from_log(log_of(release, level=level))
    assert (status, found["matches"]) == (1, []) and "No known bug fits" in said


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True)).encode()


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip, cut": lambda text: gzip.compress(text.encode())[:-8],
    "no colours": lambda text: re.sub(r"\x1b\[\d+m", "", text).encode(),
    "no escapes": lambda text: text.replace("\x1b", "").encode(),
    "cat -v": lambda text: text.replace("\x1b", "^[").encode(),
    "web page": lambda text: re.sub(" +", "\xa0", text.replace("\x1b", "\ufffd")).encode(),
    "trimmed": lambda text: re.sub(" +\n", "\n", text).encode(),
    "docker": lambda text: "".join(
        json.dumps({"log": f"{line}\n"}) + "\n" for line in text.splitlines()
    ).encode(),
    "binary between": lambda text: text.encode().replace(b"\n", b"\n\xff\x00" + b"x" * 9000 + b"\n"),
    "quoted": prefixed("> "),
    "torchrun": prefixed("[rank3]:"),
    "srun": prefixed(" 12: "),
    "mpirun": prefixed("[1,0]<stderr>:"),
    "vllm": prefixed("\x1b[1;36m(VllmWorker rank=1 pid=77)\x1b[0;0m "),
    "kubectl": prefixed("2026-03-01T10:00:00.123456789Z "),
}


@pytest.mark.parametrize("release", ["6.1.0", "7.2.4"])
@pytest.mark.parametrize("form", FORMS)
def test_a_log_reads_the_same_however_it_was_saved(log_of, tmp_path, release, form):
    def essence(log):
        (seen,) = log.sightings
        return seen.symptom, seen.history.view, [f"{call} {call.outcome}" for call in log.calls.trace.calls]

    (tmp_path / "log").write_bytes(FORMS[form](log_of(release)))
    assert essence(read_log(str(tmp_path / "log"), [])) == essence(read(log_of(release)))


@pytest.mark.parametrize("release", ["6.1.0", "7.2.4"])
def test_a_log_that_is_cut_anywhere_shows_no_failure_that_did_not_happen(log_of, release):
    whole = log_of(release)
    for end in random.Random(1).sample(range(len(whole)), 400):
        assert symptoms(read(whole[:end])) in ([], [Error("hipFree", 1)])
        assert symptoms(read(whole[end:])) in ([], [Error("hipFree", 1)], [Error(None, 1)])


def test_a_call_without_its_return_is_a_hang_only_with_more_evidence(log_of, from_log):
    cut = up_to(log_of("6.1.0"), "hipFree (")
    status, said, found = from_log(cut)
    assert (status, found["symptom"]) == (3, None) and "cannot tell whether the program hung" in said
    assert from_log(cut, "--symptom", "hang")[2]["symptom"] == {"kind": "hang", "call": "hipFree"}
    time, pid = re.findall(r"(\d+) us: \[pid:(\d+)", cut)[-1]
    for seconds, expected in ((5, []), (90, [Hang("hipFree")])):
        later = f":3:rocdevice.cpp :1 : {int(time) + seconds * 10**6} us: [pid:{pid} tid:0x1] No HW event\n"
        assert symptoms(read(cut + later)) == expected
    watchdog = (
        "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)\nAborted (core dumped)\n"
    )
    assert symptoms(read(cut + watchdog)) == [Hang("hipFree")]


@pytest.mark.parametrize(
    ("ending", "signal"),
    [
        ("Segmentation fault (core dumped)", "SIGSEGV"),
        ("Fatal Python error: Aborted", "SIGABRT"),
        ("failed (exitcode: -11) local_rank: 0 (pid: 7)", "SIGSEGV"),
        ("mpirun noticed that process rank 0 exited on signal 6.", "SIGABRT"),
        ("failed (exitcode: -9) local_rank: 0 (pid: 7)", None),
        ("installed a handler for SIGSEGV", None),
        ("INFO Aborted request cmpl-1", None),
    ],
)
def test_a_death_is_a_crash_in_the_call_that_was_under_way(log_of, ending, signal):
    log = read(up_to(log_of("7.2.4"), "hipFree (") + ending + "\n")
    assert symptoms(log) == ([Crash("hipFree", signal)] if signal else [])


def test_one_ranks_death_is_not_put_in_another_ranks_call(log_of):
    waiting = prefixed("[rank0]:")(up_to(log_of("7.2.4"), "hipFree (")).decode()
    assert symptoms(read(waiting + "[rank1]:Fatal Python error: Segmentation fault\n")) == [
        Crash(None, "SIGSEGV")
    ]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("RuntimeError: HIP error: invalid argument", Error(None, 1)),
        ("RuntimeError: hipIpcGetMemHandle: invalid argument", Error("hipIpcGetMemHandle", 1)),
        (
            "    ) = storage._share_cuda_()\nRuntimeError: CUDA error: invalid argument",
            Error("hipIpcGetMemHandle", 1),
        ),
        (
            "n:1:2 [0] p2p.cc:256 NCCL WARN cudaIpcGetMemHandle failed : invalid argument",
            Error("hipIpcGetMemHandle", 1),
        ),
        ("n:1:2 [0] p2p.cc:275 NCCL WARN Cuda failure 'invalid device pointer'", Error(None, 17)),
        ("[FATAL ERROR]: HIP failure: 'invalid device pointer'", Error(None, 17)),
        (
            "ROCm error: invalid argument\n  current device: 0\n  hipMemSetAccess(p, n, &a, 1)",
            Error("hipMemSetAccess", 1),
        ),
        ("cuMemCreate returned 801", Error("hipMemCreate", 801)),
        ("hipIpcOpenMemHandle: Returned hipErrorInvalidDevicePointer", Error("hipIpcOpenMemHandle", 17)),
        ("hipEventQuery: Returned hipErrorNotReady", None),
        ("OSError: [Errno 22] Invalid argument", None),
        ("hipMalloc returned 0", None),
    ],
)
def test_another_programs_error_line(text, error):
    assert symptoms(read(text)) == ([error] if error else [])


@pytest.mark.parametrize(
    ("line", "ids"),
    [
        ("NCCL WARN hipIpcGetMemHandle failed : invalid argument", {"IPC-007", "IPC-025", "IPC-034"}),
        ("ROCm version : 6.4.3\nNCCL WARN hipIpcGetMemHandle failed : invalid argument", {"IPC-007"}),
        ("RuntimeError: HIP error: invalid argument", set()),
        ("torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB", set()),
    ],
)
def test_an_error_line_alone_suggests_but_never_confirms(from_log, line, ids):
    status, _, found = from_log(line)
    first = found["matches"][: len(ids) or None]
    assert (status, {match["id"] for match in first}) == (1, ids)
    assert not any(match["confirmed"] for match in found["matches"])


def test_a_match_in_a_log_is_tried_only_on_a_stack_that_the_user_names(log_of, from_log):
    log = log_of("6.1.0", SHARES)
    best = from_log(log)[2]["matches"][0]
    assert (best["id"], best["reproduced"], best["fixed_in"]) == ("VMM-001", None, "6.2.0")
    assert from_log(log, "--device", "virtual", "--runtime", "6.1.0")[2]["matches"][0]["reproduced"]


def test_a_log_is_not_judged_on_another_release_than_its_own(log_of, ask, tmp_path):
    (tmp_path / "log").write_text(log_of("7.2.4"))
    status, said = ask("diagnose", "--log", tmp_path / "log", "--device", "virtual", "--runtime", "6.1.0")
    assert status == 2 and "is from HIP 7.2" in said


@pytest.mark.parametrize(
    ("line", "release"),
    [
        ("HIP Version: 6.4.43484", "6.4.x"),
        ("HIP Version: 7.2.53150", "None"),
        ("HIP Library Path: /opt/rocm/core-10.0/lib/libamdhip64.so.7", "10.0.x"),
        ("HIP Library Path: /opt/rocm-7.2.4/lib/libamdhip64.so.7", "7.2.4"),
        ("ROCm version : 7.14.0a20260520", "7.14.0a20260520"),
        ("#1 0x7f00 in ?? () from /opt/rocm-6.4.0/lib/llvm/../libamdhip64.so.6", "6.4.0"),
        ("PyTorch version: 2.9.1+rocm6.4", "6.4.x"),
        ("ROCm version : 6.4.3.0-128-abcdef", "6.4.3"),
    ],
)
def test_a_log_is_given_only_a_release_that_it_shows(line, release):
    assert str(read(f"{line}\n").messages.versions.release) == release


@pytest.mark.parametrize(
    ("content", "expected", "cure"),
    [(None, 2, "No such file"), ("", 2, "AMD_LOG_LEVEL"), ("hello", 3, "AMD_LOG_LEVEL")],
)
def test_what_is_no_log_gets_no_all_clear(ask, tmp_path, content, expected, cure):
    if content is not None:
        (tmp_path / "log").write_text(content)
    status, said = ask("diagnose", "--log", tmp_path / "log")
    assert status == expected and cure in said


def test_memory_does_not_grow_with_the_log(monkeypatch):
    for limit in [
        "trace._FIRST",
        "trace._LAST",
        "log_calls._MOST_OPEN",
        "log_calls._MOST_FUNCTIONS",
        "log_calls._MOST_PROCESSES",
    ]:
        monkeypatch.setattr(f"hip_regress._diagnose.{limit}", 50)
    monkeypatch.setattr("hip_regress._diagnose.log._MOST_PROCESSES", 50)
    monkeypatch.setattr("hip_regress._matching.history._MOST_FAILURES", 50)

    def kept(count):
        head = ":3:hip_memory.cpp :1 : {0} us: [pid:{0} tid:0x{0}] "
        forms = (
            head + "hipFree ( 0x{0} )\n",
            head + "hipF{0}: Returned hipErrorUnknown : \n",
            "hipF{0} error 1\n",
        )
        log = Log((form.format(number) for number in range(1, count) for form in forms), [])
        assert log.logged == 2 * (count - 1)
        return len(pickle.dumps(log))

    assert kept(2000) < 1.1 * kept(500)
