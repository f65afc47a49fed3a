"""Text in the forms in which people paste it into reports. The samples are our own."""

import html
import json
import random

import pytest

from hip_regress import Crash, Error, Hang
from hip_regress._diagnose.diagnosis import Verdict
from hip_regress._diagnose.log import Log

EXPORT, OPEN = "hipIpcGetMemHandle", "hipIpcOpenMemHandle"
HSA_EXPORT, HSA_OPEN = "hsa_amd_ipc_memory_create", "hsa_amd_ipc_memory_attach"
HIP = "/opt/rocm/lib/libamdhip64.so.7"


def remark(text, level=1):
    return f":{level}:rocdevice.cpp            :416 : 0529743674 us:  {text}\n"


def logged(function, code="hipSuccess", meanwhile=""):
    return remark(f"{function} ( 0x1000 )", 3) + meanwhile + remark(f"{function}: Returned {code} : ", 3)


def read(text, stated=None):
    return Log(text.splitlines(keepends=True), [], stated)


def symptoms(text, stated=None, supposed=False):
    return [seen.symptom for seen in read(text, stated).sightings if seen.is_supposed == supposed]


ERRORS = [
    # ROCm's own
    (remark("IPC memory creation failed for memory: 0xa4c00000"), Error(EXPORT, 1)),
    (remark("Failed to create memory for IPC, failed with hsa_status: 4097"), Error(HSA_EXPORT, 4097)),
    (
        remark("HSA failed to attach IPC memory with status: 4097")
        + remark("Failed creating memory")
        + remark("HSA failed to detach memory with status: 4097")
        + remark("Cannot attach ipc_handle: with ipc_size: 4194304ipc_offset: 0 flags: 1"),
        Error(OPEN, 17),
    ),
    (
        remark("Failed hsa_amd_vmem_set_access. Failed with status:4097"),
        Error("hsa_amd_vmem_set_access", 4097),
    ),
    (remark("Allocation failed : Device memory : required :1 | free :2 | total :3"), Error(None, 2)),
    (
        ":3:hip_vm.cpp :1 : 8106 us: 30219: [tid:0x7f68] hipMemMap: Returned hipErrorUnknown : ",
        Error("hipMemMap", 999),
    ),
    ("IPC Client Import: Invalid IPC handle! expected 5, got 7", Error(HSA_OPEN, 4097)),
    # MPI and its transports
    ("[1.5] [n:1:0] rocm_ipc_md.c:79 UCX ERROR Failed to create ipc for 0x7f00/4000", Error(HSA_EXPORT)),
    (
        "[n:1:0:1] rocm_ipc_cache.c:163 Fatal: dest:5: failed to open ipc mem handle. addr:0x7f00 len:2",
        Error(HSA_OPEN),
    ),
    (
        f"GTL_DEBUG: [3] {HSA_OPEN}: HSA_STATUS_ERROR_INVALID_ARGUMENT: One of the actual arguments\n"
        "MPICH ERROR [Rank 3] - Abort(5) (rank 3 in comm 0): Fatal error in PMPI_Isend: Invalid count",
        Error(HSA_OPEN, 4097),
    ),
    (f"Failed to perform {HSA_EXPORT}: 0x1001", Error(HSA_EXPORT, 4097)),
    (
        f"The call to {OPEN} failed.\n  Hostname: n1\n  {OPEN} return value: 17\n  address: 0x7f",
        Error(OPEN, 17),
    ),
    ("The call to cuIpcGetMemHandle failed.\n  cuIpcGetMemHandle return value:   1", Error(EXPORT, 1)),
    # Rust, Julia, Python and Go
    ("called `Result::unwrap()` on an `Err` value: hipErrorInvalidDevicePointer", Error(None, 17)),
    (
        'called `Result::unwrap()` on an `Err` value: HipError { call: "hipMemSetAccess", code: 1 }',
        Error("hipMemSetAccess", 1),
    ),
    ("Error: hipMemCreate: HipError(NotSupported)", Error("hipMemCreate", 801)),
    ("Error: Hip(hipError_t(17))", Error(None, 17)),
    (
        "thread 'main' panicked at src/a.rs:9:5:\nassertion `left == right` failed: hipFreeAsync\n"
        "  left: 1\n right: 0",
        Error("hipFreeAsync", 1),
    ),
    ("ERROR: HIPError(code hipErrorOutOfMemory, out of memory)", Error(None, 2)),
    ("RuntimeError: (<hipError_t.hipErrorInvalidContext: 201>,)", Error(None, 201)),
    (
        "cupy_backends.cuda.api.runtime.CUDARuntimeError: hipErrorInvalidValue: invalid argument",
        Error(None, 1),
    ),
    ("panic: hipMemMap: rc=1", Error("hipMemMap", 1)),
    (
        '  File "r.py", line 1, in rebuild_cuda_tensor\n    storage = cls._new_shared_cuda(\n      ^^^^^\n'
        "torch.AcceleratorError: HIP error: invalid device pointer\n"
        "Search for `hipErrorInvalidDevicePointer' in the manual.\n"
        "HIP kernel errors might be asynchronously reported at some other API call",
        Error(OPEN, 17),
    ),
    (
        "".join(
            f"ERROR 08-25 14:51:45 [core.py:458] {line}\n"
            for line in (
                '  File "cuda_wrapper.py", line 1, in cudaIpcGetMemHandle',
                '    self.CUDART_CHECK(self.funcs["cudaIpcGetMemHandle"](',
                '  File "cuda_wrapper.py", line 2, in CUDART_CHECK',
                '    raise RuntimeError(f"CUDART error: {error_str}")',
                "RuntimeError: CUDART error: invalid argument",
            )
        ),
        Error(EXPORT, 1),
    ),
    ("hip_transport.cpp:9] failed to open the IPC memory handle", Error(OPEN)),
    # C and C++
    ("a.cu:300 hipIpcGetMemHandle [HIP error](invalid argument)", Error(EXPORT, 1)),
    ("hipIpcGetMemHandle: invalid argument", Error(EXPORT, 1)),
    ("hipStreamWaitEvent -> 1", Error("hipStreamWaitEvent", 1)),
    ("hipMemAddressFree(p, n) failed (999)", Error("hipMemAddressFree", 999)),
    ("hipGraphLaunch failed", Error("hipGraphLaunch")),
    ("hipMalloc(&p, 4096) ok\nHIP error: invalid argument", Error(None, 1)),
    ("HIP error 17: hipErrorInvalidDevicePointer", Error(None, 17)),
    ("hipMemMap failed: invalid argument (pool.cpp:12)", Error("hipMemMap", 1)),
    ("HIP failure 1: invalid argument ; GPU=0 ; expr=hipFreeAsync(p, s); ", Error("hipFreeAsync", 1)),
    ("XlaRuntimeError: INTERNAL: Failed to launch HIP graph: HIP_ERROR_InvalidValue", Error(None, 1)),
    ("INTERNAL: Failed call to hipGetFuncBySymbol: hipError_t(98)", Error("hipGetFuncBySymbol", 98)),
    (
        "HIP error: operation not permitted on an event last recorded in a capturing stream\n"
        "Exception raised from query at /src/c10/hip/HIPEvent.h:112 (most recent call first):\n"
        "frame #0: c10::Error::Error(c10::SourceLocation) + 0x98 (0x79a2e8770648 in /v/libc10.so)",
        Error("hipEventQuery", 907),
    ),
    ("hipMemSetAccess = 1", Error("hipMemSetAccess", 1)),
    ("Error at pool.cpp:12 in hipMemMap", Error("hipMemMap")),
    ("GPUassert: invalid argument a.cpp 12", Error(None, 1)),
    (
        "Error: invalid argument\n    Code: 1\n    Str: hipMemSetAccess(p, n, &d, 1)",
        Error("hipMemSetAccess", 1),
    ),
    (
        f"Expected equality of these values:\n  {OPEN}(&p, h, 1)\n    Which is: 17\n  hipSuccess",
        Error(OPEN, 17),
    ),
    (
        "terminate called after throwing an instance of 'std::runtime_error'\n  what():  hipFreeAsync(p, s) "
        "error( hipErrorInvalidValue): invalid argument Kokkos_HIP_Space.cpp:9\nAborted (core dumped)",
        Error("hipFreeAsync", 1),
    ),
    ("a.out: a.c:9: main: Assertion `hipMemMap(p, n, 0, h, 0) == hipSuccess' failed.", Error("hipMemMap")),
    ("FAILED t.py::test_sigsegv[hipFree] - RuntimeError: HIP error: out of memory", Error(None, 2)),
    ('{"level":"error","call":"hipMemCreate","msg":"out of memory"}', Error("hipMemCreate", 2)),
    ("`hipEventSynchronize` fails with \u2018hipErrorCapturedEvent\u2019", Error("hipEventSynchronize", 907)),
]


@pytest.mark.parametrize(("text", "error"), ERRORS)
def test_a_failed_call_is_read_from_any_softwares_words(text, error):
    assert symptoms(text) == [error]


def test_each_ranks_message_is_joined_to_its_own_traceback():
    text = (
        "[rank0]:    ) = storage._share_cuda_()\n[rank1]:    storage = cls._new_shared_cuda(\n"
        "[rank0]: RuntimeError: HIP error: invalid argument\n"
        "[rank1]: RuntimeError: HIP error: unknown error\n"
    )
    assert symptoms(text) == [Error(EXPORT, 1), Error(OPEN, 999)]


@pytest.mark.parametrize(
    ("text", "likely"),
    [
        ("ggml-cuda.cu:600: HipVMM Failure: invalid argument", Error("hipMemSetAccess", 1)),
        (
            "ROCm error: invalid argument\nggml_cuda_pool_vmm::alloc()   libggml-hip.so",
            Error("hipMemSetAccess", 1),
        ),
        ("CUDA Error: invalid argument at /app/csrc/cumem_allocator.cpp:64", Error("hipMemSetAccess", 1)),
        ("UCX ERROR Failed to create ipc for 0x7f00/4000", Error(EXPORT, 1)),
        ("calling hipMemUnmap\nSegmentation fault (core dumped)", Crash("hipMemUnmap", "SIGSEGV")),
    ],
)
def test_a_call_that_no_line_names_is_only_supposed(text, likely):
    assert likely not in symptoms(text) and symptoms(text, supposed=True) == [likely]


GDB_DEADLOCK = f"""
Thread 3 (Thread 0x7f03 (LWP 103) "app"):
#0  0x00007f0000100010 in ioctl () from /lib64/libc.so.6
#1  0x00007f0000100020 in hsaKmtWaitOnMultipleEvents_Ext () from /opt/rocm/lib/libhsa-runtime64.so.1
#2  0x00007f0000100030 in rocr::core::Runtime::AsyncEventsLoop(void*) () from libhsa-runtime64.so.1

Thread 2 (Thread 0x7f02 (LWP 102) "app"):
#0  __lll_lock_wait (futex=0x5, private=0) at ./nptl/lowlevellock.c:49
#1  hip::Device::ReleaseFreedMemory (this=0x7f04) at /src/clr/hipamd/src/hip_device.cpp:130
#2  0x00007f0000100040 in hip::hipEventSynchronize(ihipEvent_t*) ()
   from {HIP}

Thread 1 (Thread 0x7f01 (LWP 101) "app"):
#0  __lll_lock_wait () from /lib64/libc.so.6
#1  0x00007f0000100050 in hip::MemoryPool::AllocateMemory(unsigned long) () from {HIP}
#2  0x00007f0000100060 in main () at app.cpp:9
"""
PY_SPY = """Process 7: python serve.py
Thread 7 (active): "MainThread"
    recvmsg (libc.so.6)
    0x7f0000100010 (libhsa-runtime64.so.1)
    hipIpcOpenMemHandle (libamdhip64.so.7)
    load (serve.py:12)
Thread 9 (idle): "Thread-1"
    wait (threading.py:324)
"""
STOPS = [
    (GDB_DEADLOCK, Hang("hipEventSynchronize", other_calls=("hipMallocAsync",))),
    (PY_SPY, Hang(OPEN)),
    ('Thread 0x7F01 (idle): "MainThread"\n    _new_shared_cuda (torch/storage.py:1)\n', Hang(OPEN)),
    (
        f"#0  0x00007f01 in recvmsg () from libc.so.6\n#1  0x00007f02 in {HSA_OPEN} () from x.so",
        Hang(HSA_OPEN),
    ),
    (PY_SPY.replace(OPEN, "0x7f0000100020"), Hang(OPEN)),  # as in a stripped library
    (
        "  Signal: 11 (SEGV)\n  Stack trace of thread 7:\n  #0  0x00007f01 n/a (libamdhip64.so.7 + 0x2a)\n"
        "  #1  0x00007f02 _ZN3hip9hipMemMapEPvmm (libamdhip64.so.7 + 0x3b)",
        Crash("hipMemMap", "SIGSEGV"),
    ),
    (
        "* thread #1, stop reason = signal SIGSEGV\n  * frame #0: 0x00007f01 libamdhip64.so`hipMemMap + 9",
        Crash("hipMemMap", "SIGSEGV"),
    ),
    (
        "thread 'main' (signal: 11, SIGSEGV)\n   0: hipMemUnmap\n   1: app::main\n      at ./src/main.rs:3:5",
        Crash("hipMemUnmap", "SIGSEGV"),
    ),
    ("It crashed in hipMemUnmap", Crash("hipMemUnmap")),
    ("Our tests hang in `hipFreeAsync`.", Hang("hipFreeAsync")),
    ("[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)\nAborted", Hang()),
    (
        'Thread 1 "app" received signal SIGSEGV, Segmentation fault.\n(gdb) bt\n'
        f"#0  0x00007f01 in ?? () from {HIP}\n#1  0x00007f02 in hipMemRetainAllocationHandle () from {HIP}",
        Crash("hipMemRetainAllocationHandle", "SIGSEGV"),
    ),
    (
        "[n:1] *** Process received signal ***\n[n:1] Signal: Segmentation fault (11)\n"
        "[n:1] [ 0] /lib64/libc.so.6(+0x54df0)[0x7f0001]\n"
        f"[n:1] [ 1] {HIP}(_ZN3hip12hipFreeAsyncEPvP12ihipStream_t+0x1a)[0x7f0002]\n",
        Crash("hipFreeAsync", "SIGSEGV"),
    ),
    (
        "[n:1:0:1] Caught signal 11 (Segmentation fault: address not mapped to object at address 0x3)\n"
        " 0 0x0000000000054df0 __GI___sigaction()  :0\n"
        " 1 0x00000000002a1b2c hipMemImportFromShareableHandle()  ???:0",
        Crash("hipMemImportFromShareableHandle", "SIGSEGV"),
    ),
    (
        "[7] signal (11.1): Segmentation fault\nunknown function (ip: 0x7f01)\n"
        f"hipFreeAsync at {HIP} (unknown line)",
        Crash("hipFreeAsync", "SIGSEGV"),
    ),
    (
        "*** SIGSEGV received at time=1 on cpu 2 ***\n    @     0x7f0001  (unknown)  hip::hipMemUnmap()",
        Crash("hipMemUnmap", "SIGSEGV"),
    ),
    (
        "==7==ERROR: AddressSanitizer: SEGV on unknown address 0x0\n"
        f"    #0 0x7f0001  ({HIP}+0x2a)\n    #1 0x7f0002 in hipMemGetAddressRange ({HIP}+0x3b)",
        Crash("hipMemGetAddressRange", "SIGSEGV"),
    ),
    (
        "Program terminated with signal SIGSEGV, Segmentation fault.\n"
        "#0  0x00007f01 in ?? () from /opt/rocm/lib/libhsa-runtime64.so.1\n"
        "#1  0x00007f02 in __run_exit_handlers () from /lib64/libc.so.6",
        Crash("exit", "SIGSEGV"),
    ),
    (
        f"#0  0x00007f01 in raise () from libc.so.6\n#1  0x00007f02 in abort () from libc.so.6\n"
        f"#2  0x00007f03 in hipDeviceReset () from {HIP}",
        Crash("hipDeviceReset", "SIGABRT"),
    ),
    (
        "Fatal Python error: Aborted\n\nCurrent thread 0x00007f01 (most recent call first):\n"
        '  File "/v/torch/storage.py", line 1 in _share_cuda_\n',
        Crash(EXPORT, "SIGABRT"),
    ),
    (
        "app: runtime.cpp:1404: hsa_status_t rocr::core::Runtime::IPCCreate(void*, size_t): "
        "Assertion `a == b' failed.",
        Crash(EXPORT, "SIGABRT"),
    ),
    ("hipMemPoolCreate segfaults if it is given no properties", Crash("hipMemPoolCreate", "SIGSEGV")),
    (
        "[ 61.5] app[7]: segfault at 0 ip 00007f01 sp 00007ffe error 4 in libamdhip64.so.7",
        Crash(None, "SIGSEGV"),
    ),
    ("Memory access fault by GPU node-1 (Agent handle: 0x5) on address 0x7f00.", Crash(None, "SIGABRT")),
    (remark("Memory Fault Error [host: n1, GPU index: 0, faulting addr: 0x7f00, kernel: k]", 0), Crash()),
    ("Warning: Queue error - HSA_STATUS_ERROR_MEMORY_FAULT", Crash()),
    ("1/2 Test #1: share ...***Exception: SegFault  0.41 sec", Crash(None, "SIGSEGV")),
    ("Process completed with exit code 139.", Crash(None, "SIGSEGV")),
]


@pytest.mark.parametrize(("text", "stop"), STOPS)
def test_a_hang_or_a_crash_is_placed_by_its_stack(text, stop):
    assert symptoms(text) == [stop]


def test_one_look_at_a_call_that_is_meant_to_wait_shows_no_hang():
    text = PY_SPY.replace(OPEN, "hipStreamSynchronize")
    assert (symptoms(text), symptoms(text, supposed=True)) == ([], [Hang("hipStreamSynchronize")])
    assert symptoms(text, "hang") == symptoms(f"It hangs here:\n{text}") == [Hang("hipStreamSynchronize")]


def test_a_crash_in_the_programs_own_thread_is_not_put_in_another_threads_call():
    own = 'Thread 4 "app" received signal SIGSEGV\nThread 4 (Thread 0x7f04 (LWP 104)):\n'
    own += "#0  parse (p=0x0) at a.c:3\n"
    (seen,) = read(own + GDB_DEADLOCK).sightings
    assert (seen.symptom, seen.crashed_in_rocm) == (Crash(None, "SIGSEGV"), False)


def test_pytorchs_own_namespace_is_not_rocms():
    (seen,) = read(
        "Segmentation fault\n#0  0x00007f01 in c10::hip::free(void*) () from libc10_hip.so"
    ).sightings
    assert seen.crashed_in_rocm is False


def test_the_thread_in_hip_is_found_among_hundreds():
    idle = 'Thread 9 (idle): "pool"\n    wait (threading.py:324)\n' * 300
    assert symptoms(idle + PY_SPY + idle) == [Hang(OPEN)]


WRAPPINGS = {
    "json array": lambda text: json.dumps([{"textPayload": line} for line in text.splitlines()]),
    "json array, indented": lambda text: json.dumps([{"m": line} for line in text.splitlines()], indent=1),
    "json strings": lambda text: json.dumps(text.splitlines()),
    "json lines": lambda text: "".join(
        json.dumps({"log": line, "stream": "stderr"}) + "\n" for line in text.splitlines(keepends=True)
    ),
    "one json string": lambda text: json.dumps({"stderr": text}),
    "html": lambda text: html.escape(text).replace("\n", "<br>"),
    "markdown": lambda text: "".join(f"> {line}\n" for line in f"```\n{text}\n```".splitlines()),
    "time stamps": lambda text: "".join(f"2026-03-01T10:00:00.1Z {line}\n" for line in text.splitlines()),
    "vllm": lambda text: "".join(f"\x1b[36m(Worker pid=7)\x1b[0m {line}\n" for line in text.splitlines()),
    "srun": lambda text: "".join(f"3: {line}\n" for line in text.splitlines()),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_every_sample_reads_the_same_however_it_is_wrapped(wrapping):
    found = {text: symptoms(WRAPPINGS[wrapping](text)) for text, _ in [*ERRORS, *STOPS]}
    assert {text: found[text] for text, symptom in [*ERRORS, *STOPS] if found[text] != [symptom]} == {}


def test_a_line_of_any_length_is_read_whole():
    calls = logged("hipFree") * 300 + logged("hipMemMap", "hipErrorInvalidValue")
    for text in (WRAPPINGS["json array"](calls), calls.replace("\n", " ")):
        log = Log((text[start : start + 4096] for start in range(0, len(text), 4096)), [])
        assert log.calls.trace.counts == {"hipFree": 300, "hipMemMap": 1}
        assert [seen.symptom for seen in log.sightings] == [Error("hipMemMap", 1)]


@pytest.mark.parametrize(
    "text",
    [
        "[ RUN      ] Alloc.hipMalloc_returns_hipErrorOutOfMemory_when_full\n[ RUN      ] Death.SIGSEGV",
        "tests/test_ipc.py::test_open[hipErrorInvalidValue-SIGSEGV] PASSED",
        "test ipc::hipFree_gives_hipErrorInvalidValue ... ok",
        "1/1 Test #1: SIGSEGV ....   Passed    0.4 sec",
        "Unit_hipIpcOpenMemHandle_Negative_Segfault",
        "hipFree gave hipErrorInvalidValue, as expected",
        "hipMemMap: no error\nhipMalloc ok, 0 errors\nhipFree: err=0\nhipGetDeviceCount returned 2",
        'if (hipMalloc(&p, n) == hipErrorOutOfMemory) {\n  fprintf(stderr, "hipMalloc failed");',
        "hipMalloc(&p, 4096)\nOSError: [Errno 22] Invalid argument",
        "ValueError: invalid argument",
        "NCCL WARN Call to ibv_reg_mr failed with error Invalid argument",
        "hipblas error: 3",
        "hipMemcpy took 3 ms, max error 0.001",
        "INFO: using hipMallocAsync (fallback on failure: hipMalloc)",
        "Testing hipMalloc error handling... OK",
        "hipMalloc size = 100",
        "GPU test failed with code 1",
        "warning: hipFree may hang or segfault if it is called at exit",
        "/opt/amdgpu/share/libdrm/amdgpu.ids: No such file or directory",
        "error: use of undeclared identifier 'hipMemCreate'",
        "ImportError: libx.so: undefined symbol: hipMemCreate",
        "Installing a handler for signal 11",
        "hipFreeAsync does not hang any more",
    ],
)
def test_words_alone_are_no_symptom(text):
    assert read(text).sightings == []


def test_what_a_passing_test_has_provoked_is_no_symptom():
    provoked = "[ RUN      ] A.b\nhipFree failed: invalid argument\nSegmentation fault\n[       OK ] A.b\n"
    assert symptoms(provoked + "[  PASSED  ] 1 test.") == []
    assert Error("hipFree", 1) in symptoms(provoked + "[  PASSED  ] 1 test.\n[  FAILED  ] A.c")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (remark("A message of some later release"), "line 3 tells of some trouble"),
        (logged("hipMemUnmap", meanwhile=remark("hsa_amd_vmem_unmap failed with status: 4096")), "line 4"),
        ("Traceback (most recent call last):\nKeyError: 1", "line 3 tells of some trouble"),
        (logged("hipFree", "hipErrorOfALaterRelease"), "line 4 tells of some trouble"),
        (remark("HIP has a new complaint"), "line 3 tells of some trouble"),
        ("Killed", "line 3 tells of some trouble"),
        ("[  FAILED  ] Share.Twice", "line 3 tells of some trouble"),
        ("hipMemFrobnicate: Returned hipSomethingNew", "line 3 tells of some trouble"),
        ("[ 9.1] amdgpu 0000:03:00.0: amdgpu: [gfxhub] page fault (src_id:0)", "of the kernel driver"),
        ("Mar 1 n1 kernel: kfd2kgd: Failed to map bo to gpuvm", "of the kernel driver"),
        ("#0  0x00007f01 in poll () from libc.so.6", "no stack is in a HIP call"),
    ],
)
def test_text_that_cannot_be_read_spoils_the_all_clear(text, reason):
    healthy = logged("hipFree")
    assert (
        read(healthy + remark("Unknown Event Type ") + "0 errors").diagnosis(None, None).verdict
        is Verdict.CLEAR
    )
    diagnosis = read(healthy + text).diagnosis(None, None)
    assert diagnosis.verdict is Verdict.NONE and reason in "\n".join(diagnosis.report)


def test_any_mixture_is_read_and_none_without_calls_is_cleared():
    chance, whole = random.Random(1), "\n".join(text for text, _ in [*ERRORS[6:], *STOPS])
    for _ in range(150):
        starts = chance.sample(range(len(whole)), 4)
        text = "".join(whole[start : start + chance.randrange(300)] for start in starts)
        assert (
            read(text, chance.choice([None, "hang", "crash"])).diagnosis(None, None).verdict != Verdict.CLEAR
        )


@pytest.mark.parametrize(
    ("text", "id", "cause"),
    [
        ("a.cu:600: HipVMM Failure: invalid argument", "VMM-010", None),
        (GDB_DEADLOCK, "POOL-012", None),
        (ERRORS[0][0], "IPC-007", "vmm-memory"),
        ("UCX ERROR Failed to create ipc for 0x7f00/4000", "IPC-007", "pool-memory"),
        (f"{OPEN} failed (Error code: 17 - invalid device pointer)", "IPC-007", "network-namespace"),
    ],
)
def test_the_command_names_suspects_and_likely_causes(ask, tmp_path, text, id, cause):
    (tmp_path / "log").write_text(text)
    status, said = ask("diagnose", "--log", tmp_path / "log", "--out", tmp_path / "out")
    found = json.loads((tmp_path / "out" / "diagnosis.json").read_text())
    assert (status, found["matches"][0]["id"], found["matches"][0]["confirmed"]) == (1, id, False)
    causes = [likely["name"] for likely in found["likely_causes"]]
    assert cause in causes and cause in said if cause else not causes
