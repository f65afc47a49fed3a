"""Runs any HIP program on a fresh virtual GPU, and exits with its status.

ROCM_PATH is set, and compilers build against the chosen release.
"""

import argparse
import sys
from dataclasses import replace

from hip_regress._cli.parser import COMMAND, Parser
from hip_regress._cli.shared import add_gpu_count, add_options, add_unused_cases
from hip_regress._devices.virtual import VirtualGpu
from hip_regress._devices.virtual.config import DRM_MINOR
from hip_regress._processes import family
from hip_regress._processes.loaded_hip import LoadedHip
from hip_regress._processes.workspace import Workspace
from hip_regress._reports.screen import say
from hip_regress._runtimes.command import Command
from hip_regress._session.options import Options, positive_count
from hip_regress._session.stack import find_runtime, runtime_environment
from hip_regress._units import MiB
from hip_regress._words import DeviceKind

EXAMPLES = {
    "Run a program on one release": "hip-regress exec --runtime 6.4.3 -- ./my_program",
    "Build against that release": "hip-regress exec --runtime 6.4.3 -- hipcc app.cpp -o app",
    "On eight MI300X": "hip-regress exec --runtime latest --model mi300x --gpus 8 -- ./app",
}
_PATIENCE = 10.0  # seconds for the program to end once it was asked to


def _drm_minor(text: str) -> int:
    known = {f"3.{minor}": minor for minor in range(DRM_MINOR + 1)}
    if text not in known:
        raise argparse.ArgumentTypeError(f"give a version from 3.0 to 3.{DRM_MINOR}, not {text!r}")
    return known[text]


def configure(parser: Parser) -> None:
    add_options(parser, ["model", "driver", "runtime", "ipc_mode"])
    add_gpu_count(parser)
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
    add_unused_cases(parser)
    parser.take_rest(COMMAND, required=True)


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments).stack
    runtime = find_runtime(DeviceKind.VIRTUAL, options)
    assert runtime is not None
    config = replace(
        options.device.config,
        gpus=arguments.gpus or 1,
        vram=(arguments.vram or 0) * MiB,
        drm_minor=arguments.drm,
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
