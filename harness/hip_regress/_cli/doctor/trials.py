"""Checks that start real workers. Each gets fresh ones, so that one failure does not hide the next."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic

from hip_regress._calls.checks import require
from hip_regress._calls.constants import HandleType
from hip_regress._calls.patterns import Ramp
from hip_regress._calls.symptoms import Hang
from hip_regress._cli.doctor.findings import Finding, Level
from hip_regress._devices.amd.sysfs import text
from hip_regress._devices.base import Needs
from hip_regress._drm import DrmVersion, is_before
from hip_regress._errors import DeviceError
from hip_regress._progress import counting
from hip_regress._release import Release
from hip_regress._session.confirm import Attempt, Plan, observe
from hip_regress._session.session import Session
from hip_regress._session.stack import Stack
from hip_regress._units import MiB, format_bytes
from hip_regress._verdicts.observation import Observation, Observed
from hip_regress._words import IPC_MODE_VARIABLE, Driver, IpcMode

# PTRACE_SEIZE does not stop its target, and lets go when the tracer exits.
_ATTACH = """
import ctypes, sys
sys.exit(ctypes.CDLL(None).ptrace(*map(ctypes.c_long, (0x4206, int(sys.argv[1]), 0, 0))) != 0)
"""


def run_trials(stack: Stack) -> Iterator[Finding]:
    trials = {"probe": _probe, "IPC": _ipc, "VMM": _vmm, "kernel": _kernel, "ptrace": _ptrace}
    with counting("trials", len(trials)) as progress:
        for topic, trial in trials.items():
            progress.note = topic
            try:
                yield trial(stack)
            except DeviceError as error:  # the trial's own cure would be a false one
                yield Finding.of_error(topic, error)
            progress.advance()


def _try(stack: Stack, steps: Callable[[Session], None], exclusive: bool = False) -> Observation:
    def attempt(plan: Plan) -> Attempt:
        with Session(stack.testbed, Needs(exclusive=exclusive), plan=plan) as session:
            try:
                steps(session)
            except Exception as error:
                session.fail(error)
            seen = session.finish()
            session.lease.check()
            return Attempt(seen, session.measurements, session.noisy, session.other_jobs)

    return observe(attempt, stack.testbed.is_hardware)


def _trouble(seen: Observation) -> str:
    return str(seen.halt or seen.error or seen.unsupported or seen.symptom or "")


def _probe(stack: Stack) -> Finding:
    results: list[str] = []
    other_jobs: list[str] = []

    def steps(session: Session) -> None:
        assert session.vram is not None
        worker, probe = session.spawn("worker"), session.lease.probe
        session.meet_workers()
        size = session.vram.size(256 * MiB)
        start = monotonic()
        before = probe.used()
        took = monotonic() - start
        buffer = worker.hipMalloc(size)
        rise = probe.used() - before
        with session.vram.releases(size):
            worker.hipFree(buffer)
        results.append(
            f"{probe.name} rose by {format_bytes(rise)} for {format_bytes(size)}, and fell back; "
            f"a reading takes {took * 1000:.1f} ms"
        )
        other_jobs[:] = session.lease.other_jobs(frozenset([worker.pid]))

    if trouble := _trouble(_try(stack, steps, exclusive=True)):
        return Finding(
            "probe", trouble, Level.FAULT, "try another --probe, or a GPU that nobody else uses (--gpu)"
        )
    if other_jobs:
        said = f"{results[0]}; also on the GPU: {', '.join(other_jobs)}"
        return Finding(
            "probe", said, Level.WARNING, "leak checks end as errors while they allocate; see --gpu"
        )
    return Finding("probe", results[0])


def _ipc(stack: Stack) -> Finding:
    def steps(session: Session) -> None:
        producer, consumer = session.spawn("producer"), session.spawn("consumer")
        buffer = producer.hipMalloc(2 * MiB)
        producer.write(buffer, MiB, 0xA1)
        mapping = consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer))
        consumer.write(mapping + MiB, MiB, 0xB2)
        consumer.expect_bytes(mapping, MiB, 0xA1)
        producer.expect_bytes(buffer + MiB, MiB, 0xB2)
        consumer.hipIpcCloseMemHandle(mapping)
        producer.kill()  # a crash as it exits (IPC-017) would not mean that sharing fails

    trouble = _trouble(_try(stack, steps))
    if not trouble:
        return Finding("IPC", "two processes saw each other's bytes")
    mode, release = stack.traits.ipc_mode, stack.traits.release
    if mode == IpcMode.LEGACY and stack.traits.driver == Driver.MAINLINE:
        trouble += "; legacy IPC needs calls that the mainline kernel's driver lacks"
        cure = mainline_cure(release)
    elif release:
        other = IpcMode.LEGACY if mode == IpcMode.DMABUF else IpcMode.DMABUF
        cure = f"try --ipc-mode {other}; `hip-regress run IPC-004 --rocm-log --out DIR` keeps ROCm's own log"
    else:
        cure = "`hip-regress run IPC-004 --device cuda --out DIR` keeps the evidence"
    return Finding("IPC", trouble, Level.FAULT, cure)


def mainline_cure(release: Release | None) -> str:
    # ROCr 6.1 and 6.2 read the variable, but use legacy IPC whatever it says.
    switch = "use" if release and release >= Release(6, 3) else "move to ROCm 6.3 or later and use"
    return f"{switch} --ipc-mode dmabuf ({IPC_MODE_VARIABLE}=0), or install amdgpu-dkms"


def _vmm(stack: Stack) -> Finding:
    def steps(session: Session) -> None:
        producer, consumer = session.spawn("producer"), session.spawn("consumer")
        granule = producer.require_vmm()
        handle = producer.hipMemCreate(
            2 * granule, handle_type=HandleType.hipMemHandleTypePosixFileDescriptor
        )
        ours = producer.map_handle(handle, 2 * granule)
        producer.write(ours, granule, 0xA1)
        fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
        theirs = consumer.map_handle(consumer.hipMemImportFromShareableHandle(fd), 2 * granule)
        consumer.write(theirs + granule, granule, 0xB2)
        consumer.expect_bytes(theirs, granule, 0xA1)
        producer.expect_bytes(ours + granule, granule, 0xB2)
        # An exit from here would meet VMM-032, which says nothing about sharing.
        consumer.kill()
        producer.kill()

    seen = _try(stack, steps)
    if seen.state is Observed.CORRECT and not seen.halt:
        return Finding("VMM", "two processes saw each other's bytes through a file descriptor")
    # Whole releases lack this or get it wrong. That is for the cases to judge, so it must not stop a run.
    cure = "sharing needs ROCm 6.2 and the driver's KFD interface 1.15; see `hip-regress show VMM-001`"
    if (
        seen.symptom
        and Hang("hipMemSetAccess").matches(seen.symptom)
        and is_before(stack.traits.drm, DrmVersion(3, 64))
    ):
        cure = "move to a driver with DRM 3.64 or later; see `hip-regress show VMM-042`"
    return Finding("VMM", _trouble(seen), Level.FAULT if seen.error or seen.halt else Level.WARNING, cure)


def _kernel(stack: Stack) -> Finding:
    def steps(session: Session) -> None:
        worker = session.spawn("worker")
        buffer = worker.hipMalloc(1024)
        worker.write(buffer, 1024, Ramp(256))
        worker.launch(worker.load_kernel("square"), 1, 256, buffer, 256)
        worker.hipDeviceSynchronize()
        worker.expect_bytes(buffer, 1024, Ramp(256, power=2))

    if trouble := _trouble(_try(stack, steps)):
        cure = "cases with a kernel need a runtime whose compiler (hiprtc, NVRTC) knows this GPU"
        return Finding("kernel", trouble, Level.FAULT, cure)
    return Finding("kernel", f"compiled for {stack.testbed.device.info.target}, and gave the right answer")


def _ptrace(stack: Stack) -> Finding:
    def steps(session: Session) -> None:
        worker = session.spawn("worker")
        session.meet_workers()
        tracer = subprocess.run([sys.executable, "-I", "-S", "-c", _ATTACH, str(worker.pid)], timeout=60)
        require(tracer.returncode == 0, "denied")

    trouble = _trouble(_try(stack, steps))
    if not trouble:
        return Finding("ptrace", "allowed, so a hang's evidence has native stacks")
    scope = text(Path("/proc/sys/kernel/yama/ptrace_scope"))
    cure = "set kernel.yama.ptrace_scope to 1" if scope in ("2", "3") else "in Docker, --cap-add SYS_PTRACE"
    return Finding("ptrace", f"{trouble}, so a hang's evidence lacks native stacks", Level.WARNING, cure)
