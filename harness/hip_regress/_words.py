"""The fixed words that describe a stack, in cases, options and stored files alike."""

from enum import Enum


class Word(str, Enum):
    """Equal to, and printed as, the word that cases and stored files use."""

    __str__ = str.__str__


class DeviceKind(Word):
    AMD = "amd"
    VIRTUAL = "virtual"
    CUDA = "cuda"


class Driver(Word):
    DKMS = "amdgpu-dkms"  # AMD's out-of-tree driver
    MAINLINE = "mainline"  # the kernel's own, which lacks the legacy IPC calls
    NVIDIA = "nvidia"


class IpcMode(Word):
    LEGACY = "legacy"
    DMABUF = "dmabuf"


class Build(Word):
    """How ROCr was compiled."""

    ASSERTIONS = "assertions"
    RELEASE = "release"


AMD_DRIVERS = (Driver.DKMS, Driver.MAINLINE)
IPC_MODE_VARIABLE = "HSA_ENABLE_IPC_MODE_LEGACY"  # by which ROCr is told the mode
IPC_MODES = tuple(mode.value for mode in IpcMode)  # plain text, which argparse lists readably
