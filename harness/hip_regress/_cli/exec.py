"""Runs any HIP program on a fresh virtual GPU, with ROCM_PATH set: hip-regress exec -- COMMAND."""

import argparse
import os
import subprocess
from dataclasses import replace

from hip_regress._cli.shared import add_options
from hip_regress._devices.virtual import VirtualGpu
from hip_regress._devices.virtual.config import MAX_GPUS
from hip_regress._errors import HarnessError, UsageError
from hip_regress._processes.workspace import Workspace
from hip_regress._runtimes.hipcc import hipcc_environment
from hip_regress._runtimes.mixing import LOADER_FAILURE, check_command, check_pairing, explain_failure
from hip_regress._session.options import Options, positive_count
from hip_regress._session.stack import find_runtime, runtime_environment
from hip_regress._units import MiB
from hip_regress._wire.leftovers import OWNER_VARIABLE


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser, ["model", "driver", "runtime", "ipc_mode", "cases"])
    parser.add_argument(
        "--gpus", type=int, choices=range(1, MAX_GPUS + 1), default=1, help="how many virtual GPUs"
    )
    parser.add_argument(
        "--vram", type=positive_count, metavar="MIB", help="each one's memory (default: the model's)"
    )
    parser.set_defaults(rest=[])


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.rest:
        raise UsageError("name the program after --, as in: hip-regress exec -- ./my_program")
    options = Options.read(arguments).stack
    runtime = find_runtime("virtual", options)
    assert runtime is not None
    environment = {**os.environ, **runtime_environment(runtime, options)}
    check_pairing(runtime, environment, release_is_stated=True)  # exec judges nothing by the release
    check_command(runtime, arguments.rest, environment)
    config = replace(options.device.config, gpus=arguments.gpus, vram=(arguments.vram or 0) * MiB)
    environment |= hipcc_environment(runtime, config.description.target, arguments.rest[0])
    with Workspace() as workspace, workspace.owning():
        scratch = workspace.new_scratch()
        with VirtualGpu(scratch, config) as gpu:
            status = _run(arguments.rest, {**environment, **gpu.environment, OWNER_VARIABLE: str(scratch)})
            if faults := gpu.faults():
                raise HarnessError(
                    f"the virtual GPU failed, so the result means nothing: {'; '.join(faults[:3])}"
                )
    if status == LOADER_FAILURE:
        explain_failure(runtime, arguments.rest, environment)
    return status if status >= 0 else 128 - status


def _run(command: list[str], environment: dict[str, str]) -> int:
    try:
        program = subprocess.Popen(command, env=environment)
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {error.strerror}; check its path") from error
    return program.wait()
