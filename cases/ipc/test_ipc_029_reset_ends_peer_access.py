"""hipDeviceReset ends peer access, so that it can be enabled again.

The manual says that peer access lasts until it is disabled, or the device is reset. A test suite that resets
the device between tests enables it afresh in each.

We found this by reading ROCm's source, and know of no report.
"""

from hip_regress import Bug, Error, When, Worker
from hip_regress import case_notes, control, reproducer, require, under_test, variants
from hip_regress import hipErrorPeerAccessAlreadyEnabled


@reproducer("IPC-029", gpus=2)
@variants(was_enabled={"enabled before": True, "first time": control(False)})
def test_enable_after_a_reset(worker: Worker, was_enabled: bool) -> None:
    require(worker.hipDeviceCanAccessPeer(0, 1), "GPU 0 cannot reach GPU 1's memory")
    if was_enabled:
        worker.hipDeviceEnablePeerAccess(1)
    worker.hipDeviceReset()
    with under_test():
        worker.hipDeviceEnablePeerAccess(1)


case_notes(
    test_enable_after_a_reset,
    known=[
        Bug(
            Error("hipDeviceEnablePeerAccess", hipErrorPeerAccessAlreadyEnabled),
            title="hipDeviceReset leaves peer access enabled, so it cannot be enabled again",
            trigger=When(
                "hipDeviceEnablePeerAccess",
                earlier=When("hipDeviceReset", earlier="hipDeviceEnablePeerAccess"),
            ),
            cause="Device::Reset, in hip_device.cpp, leaves the device's list of enabled peers as it is.",
            where="Device::Reset in CLR's hip_device.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Disable peer access before the reset, or take hipErrorPeerAccessAlreadyEnabled for success.",
)
