"""Fixtures that run a case in this process, without the plugin."""

from pathlib import Path

import pytest

from hip_regress._devices.base import Needs
from hip_regress._devices.choice import DeviceOptions
from hip_regress._session.confirm import observe
from hip_regress._session.session import Session
from hip_regress._session.stack import StackOptions, open_testbed


@pytest.fixture(scope="session")
def testbed():
    with open_testbed(StackOptions(DeviceOptions("virtual"), "6.3.3")) as opened:
        yield opened


@pytest.fixture
def observed():
    """`observed(testbed, case)` runs `case(session)` as the plugin would, and returns the observation."""

    def run(testbed, case, measures_vram=False, shared_gpu=False):
        def attempt(plan):
            with Session(testbed, Needs(exclusive=measures_vram), plan=plan) as session:
                try:
                    with session.watching(Path(case.__code__.co_filename)):
                        case(session)
                except Exception as error:
                    session.fail(error)
                return session.conclude()

        return observe(attempt, shared_gpu)

    return run
