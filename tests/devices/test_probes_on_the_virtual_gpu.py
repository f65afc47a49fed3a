import os
import subprocess
import sys

import pytest

from hip_regress._devices.amd.probes import RocmSmiProbe, pinned_rocm_smi
from hip_regress._devices.base import Needs
from hip_regress._devices.choice import DeviceOptions, open_device
from hip_regress._errors import HarnessError
from hip_regress._runtimes import DEFAULT, resolve
from hip_regress._units import GiB

ALLOCATE_ON_REQUEST = """
from hip import hip
hip.hipFree(hip.hipMalloc(1)[1])
input("ready")
assert hip.hipMalloc(3 << 30)[0] == 0
input("ready")
"""


@pytest.mark.parametrize("probe", ["rocm-smi", "amd-smi", "sysfs"])
def test_probe_sees_live_memory(probe, tmp_path):
    with open_device(DeviceOptions("virtual", probe=probe), None).lease(Needs(gpus=2), tmp_path) as lease:
        environment = os.environ | resolve(DEFAULT).environment() | lease.environment
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(
            [sys.executable, "-c", ALLOCATE_ON_REQUEST], env=environment, **pipes
        ) as program:
            readings = []
            for _ in range(2):
                assert program.stdout.read(5) == b"ready"
                readings.append(lease.probe.used())
                program.stdin.write(b"\n")
        assert (lease.probe.name, readings[1] - readings[0], lease.probe.used()) == (probe, 3 * GiB, 0)


def test_real_rocm_smi_without_our_card_gives_no_reading():
    with pytest.raises(HarnessError, match=r"printed no readings|lists no GPU"):
        RocmSmiProbe(pinned_rocm_smi(), "ffff:ff:1f.7").used()
