"""The pytest plugin.

pytest knows this package as `hip-regress`, and the hooks by their module's name, so `-p` takes either.
"""

from collections.abc import Callable

import pytest

pytest_plugins = ["hip_regress._plugin.hooks"]

FRONT = "hip-regress-front"  # the plugin that `hip-regress run` passes in
KEY = "hip_regress"  # of what we add to an xdist node's input, and to a report that it sends
MAKE_FIXTURE = pytest.StashKey[Callable[[str], object]]()  # an item has it while it runs as a reproducer
