"""The virtual GPU: a preloaded library that stands in for the kernel driver of an AMD GPU."""

from hip_regress._devices.virtual.config import VirtualConfig
from hip_regress._devices.virtual.device import VirtualDevice
from hip_regress._devices.virtual.gpu import VirtualGpu

__all__ = ["VirtualConfig", "VirtualDevice", "VirtualGpu"]
