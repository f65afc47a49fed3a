"""Plants faults at the back end's edge, in the workers of a test's run. See `hip_regress` in conftest.py."""

import functools
import os
import sys


def _plant(worker_name):
    from hip_regress._worker.backends import HipBackend

    planted = {"WORKER": worker_name}
    exec(os.environ["PLANTED_SOURCE"], planted)
    find_real = HipBackend.function

    def function(self, operation, argument_types):
        real = find_real(self, operation, argument_types)
        stand_in = planted.get(operation.function)
        return functools.partial(stand_in, real) if stand_in else real

    HipBackend.function = function


if sys.orig_argv[1:2] and sys.orig_argv[1].endswith("_worker/start.py") and sys.orig_argv[2] != "survey":
    _plant(sys.orig_argv[2])
