"""Runs any HIP program on a fresh virtual GPU, with ROCM_PATH set: hip-regress exec -- COMMAND."""

import argparse
import sys
from dataclasses import replace

from hip_regress._cli.shared import add_options
from hip_regress._devices.virtual import VirtualGpu
from hip_regress._devices.virtual.config import DRM_MINOR, MAX_GPUS
from hip_regress._errors import UsageError
from hip_regress._processes import family
from hip_regress._processes.loaded_hip import LoadedHip
from hip_regress._processes.workspace import Workspace
from hip_regress._reports.screen import say
from hip_regress._runtimes.command import Command
from hip_regress._session.options import Options, positive_count
from hip_regress._session.stack import find_runtime, runtime_environment
from hip_regress._units import MiB
from hip_regress._words import DeviceKind

_PATIENCE = 10.0  # seconds for the program to end once it was asked to


def _drm_minor(text: str) -> int:
    known = {f"3.{minor}": minor for minor in range(DRM_MINOR + 1)}
    if text not in known:
        raise argparse.ArgumentTypeError(f"give a version from 3.0 to 3.{DRM_MINOR}, not {text!r}")
    return known[text]


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser, ["model", "driver", "runtime", "ipc_mode", "cases"])
    parser.add_argument(
        "--gpus", type=int, choices=range(1, MAX_GPUS + 1), default=1, help="how many virtual GPUs"
    )
    parser.add_argument(
        "--vram", type=positive_count, metavar="MIB", help="each one's memory (default: the model's)"
    )
    parser.add_argument(
        "--drm",
        type=_drm_minor,
        default=DRM_MINOR,
        metavar="3.N",
        help=f"the driver's DRM version (default: 3.{DRM_MINOR})",
    )
    parser.set_defaults(rest=[])


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.rest:
        raise UsageError("name the program after --, as in: hip-regress exec -- ./my_program")
    options = Options.read(arguments).stack
    runtime = find_runtime(DeviceKind.VIRTUAL, options)
    assert runtime is not None
    config = replace(
        options.device.config, gpus=arguments.gpus, vram=(arguments.vram or 0) * MiB, drm_minor=arguments.drm
    )
    command = Command.of(
        runtime, arguments.rest, config.description.target, runtime_environment(runtime, options)
    )
    command.check()
    with Workspace() as workspace, workspace.owning():
        scratch = workspace.new_scratch()
        loaded = LoadedHip(scratch)
        with VirtualGpu(scratch, config) as gpu:
            with family.start(command, gpu.environment, scratch, _PATIENCE, _tell) as program:
                returncode = program.wait()
            gpu.check()
        command.check_loaded(loaded.libraries())
    return command.exit_status(returncode)


def _tell(text: str) -> None:
    say(text, sys.stderr)
