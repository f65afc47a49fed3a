"""Checks the device, the runtime and this machine's limits with real workers, and gives each fault's cure."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from hip_regress._cli.doctor.findings import Finding, Level, check_limits
from hip_regress._cli.doctor.trials import run_trials
from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import add_json, add_options, add_unused_cases
from hip_regress._devices import kernel_log
from hip_regress._devices.choice import choose_kind
from hip_regress._errors import HarnessError
from hip_regress._reports.screen import say
from hip_regress._results.stacks import device_of
from hip_regress._session.options import STACK_OPTIONS, Options
from hip_regress._session.stack import Stack, StackOptions, find_runtime, open_stack
from hip_regress._text import counted
from hip_regress._units import format_bytes

EXAMPLES = {
    "Can this machine give verdicts?": "hip-regress doctor",
    "Insist on the AMD GPU, as a runner should": "hip-regress doctor --device amd",
    "Check a ROCm before you move to it": "hip-regress doctor --runtime /opt/rocm-new",
}
EXIT_STATUSES = {0: "the machine is ready, though there may be warnings", 3: "there is a fault"}


def examine(options: StackOptions) -> Iterator[Finding]:
    """A stack that does not open is a finding like any other: the limits may be its cause."""
    topic = "device"
    try:
        kind = choose_kind(options.device)
        topic = "runtime"
        find_runtime(kind, options)
        topic = "device"
        with open_stack(options) as stack:
            yield from _describe(stack)
            topic = "workers"
            yield from run_trials(stack)
    except (HarnessError, OSError) as error:
        yield Finding.of_error(topic, error)
    yield from check_limits()


def _describe(stack: Stack) -> Iterator[Finding]:
    info, seen = stack.testbed.device.info, stack.environment
    gpus = f"{info.gpu_count} x " if info.gpu_count > 1 else ""
    yield Finding(
        "device", f"{device_of(seen)}: {gpus}{info.name}, {info.target}, {format_bytes(info.vram_total)}"
    )
    drm = f", DRM {info.drm_version}" if info.drm_version else ""
    yield Finding("driver", f"{info.driver} ({info.driver_version}){drm}, Linux {seen['kernel']}")
    if stack.testbed.runtime:
        yield Finding(
            "runtime", f"ROCm {seen['rocm_version']} (HIP {seen['hip_version']}), {seen['library']}"
        )
        unknown = Finding("IPC mode", "a trial export does not show it", Level.WARNING, "give --ipc-mode")
        yield Finding("IPC mode", seen["ipc_mode"]) if seen["ipc_mode"] else unknown
    else:
        yield Finding("runtime", f"CUDA {seen['cuda_version']}, {seen['library']}")
    if stack.testbed.is_hardware and kernel_log.is_readable():
        yield Finding("kernel log", "readable")
    elif stack.testbed.is_hardware:
        cure = "set kernel.dmesg_restrict to 0; in Docker, --device /dev/kmsg --cap-add SYSLOG"
        yield Finding(
            "kernel log", "not readable, so evidence lacks the driver's messages", Level.WARNING, cure
        )


_INDENT = " " * 21


def configure(parser: Parser) -> None:
    add_options(parser, STACK_OPTIONS)
    add_unused_cases(parser)
    add_json(parser, "the findings, as JSON")


def execute(arguments: argparse.Namespace) -> int:
    counts: Counter[Level] = Counter()
    findings = []
    for finding in examine(Options.read(arguments).stack):
        counts[finding.level] += 1
        findings.append(asdict(finding) | {"level": finding.level.value})
        said = finding.text + (f"\ncure: {finding.cure}" if finding.cure else "")
        say(f"{finding.level.value:<9}{finding.topic:<12}" + said.replace("\n", f"\n{_INDENT}"))
    arguments.answer({"ready": not counts[Level.FAULT], "findings": findings})
    tally = ", ".join(counted(counts[level], level.value) for level in (Level.FAULT, Level.WARNING))
    say(f"\n{tally}: {'not ready' if counts[Level.FAULT] else 'ready'} to run")
    return HarnessError.exit_status if counts[Level.FAULT] else 0
