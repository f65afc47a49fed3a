import contextlib
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from hip_regress._devices.choice import DeviceOptions
from hip_regress._diagnose.program import run_program
from hip_regress._session.stack import StackOptions, open_stack

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A C++ program that loads HIP with dlopen. Its first argument names what it does."""
    program = tmp_path_factory.mktemp("programs") / "scenes"
    subprocess.run(["g++", "-g", "-pthread", PROGRAMS / "scenes.cpp", "-o", program, "-ldl"], check=True)
    return program


@pytest.fixture(scope="module")
def watch():
    """Runs a program from this process, which saves the command's start-up. Gives its symptom and report."""
    stacks = {}

    def run(*command, runtime="6.3.3", scale=1, gpus=None):
        if runtime not in stacks:
            options = StackOptions(DeviceOptions("virtual"), runtime)
            stacks[runtime] = cleanup.enter_context(open_stack(options))
        stack = replace(stacks[runtime], testbed=replace(stacks[runtime].testbed, timeout_scale=scale))
        diagnosis, _ = run_program(stack, list(map(str, command)), "", print, [], gpus)
        return next((sighting.symptom for sighting in diagnosis.sightings), None), "\n".join(diagnosis.report)

    with contextlib.ExitStack() as cleanup:
        yield run
