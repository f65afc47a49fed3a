import contextlib
import os
from types import SimpleNamespace

import pytest

from hip_regress._calls.call import Call
from hip_regress._devices.base import Needs
from hip_regress._devices.choice import DeviceOptions
from hip_regress._follow.board import Topic
from hip_regress._follow.following import Following
from hip_regress._runtimes.command import Command
from hip_regress._session.stack import StackOptions, open_stack


@pytest.fixture(scope="module")
def stack_of():
    stacks = {}

    def opened(runtime):
        if runtime not in stacks:
            stacks[runtime] = cleanup.enter_context(
                open_stack(StackOptions(DeviceOptions("virtual"), runtime))
            )
        return stacks[runtime]

    with contextlib.ExitStack() as cleanup:
        yield opened


@pytest.fixture
def follow(stack_of, tmp_path, monkeypatch):
    """Runs a command in `tmp_path`, and gives all that the follower has seen of it.

    `while_running` gets the following and the process at each turn, and may hold up the reading.
    """
    monkeypatch.chdir(tmp_path)

    def run(*words, runtime="7.2.4", avoids_reuse=False, while_running=lambda following, process: None):
        testbed = stack_of(runtime).testbed
        scratch, device = testbed.workspace.new_scratch(), testbed.device
        following = Following(scratch, avoids_reuse)
        seen = SimpleNamespace(calls=[], postings=[], unfinished=[], crash=None)
        seen.named = lambda function: [call for call in seen.calls if call.function == function]
        command = Command.of(testbed.runtime, list(map(str, words)), device.info.target, testbed.environment)
        with device.lease(Needs(), scratch) as lease, contextlib.closing(following.board) as board:
            variables = {**lease.environment, **following.environment(command.environment)}
            with open(scratch / "output", "w+") as output:
                process = command.start(variables, stdout=output)
                try:
                    while True:
                        while_running(following, process)
                        has_ended, ticket = process.poll() is not None, board.wait(0.01)
                        for entry in following.read():
                            _note(following, entry, seen)
                        board.answer(ticket)
                        if has_ended:
                            break
                finally:
                    process.kill()
        seen.status, seen.output = process.wait(), os.fsdecode((scratch / "output").read_bytes())
        seen.outcomes = following.tests.outcomes()
        return seen

    return run


def _note(following, entry, seen):
    (seen.calls if isinstance(entry, Call) else seen.postings).append(entry)
    if not isinstance(entry, Call) and entry.event == Topic.FIRST_CALL:
        following.admit(entry.pid)
    elif not isinstance(entry, Call) and entry.event == Topic.CRASH:
        seen.crash = following.origin_of(entry)
        seen.unfinished = [caller.call for caller in following.callers() if caller.call.code is None]
