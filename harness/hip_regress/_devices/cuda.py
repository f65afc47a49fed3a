"""An NVIDIA GPU, the reference. This process uses NVML alone: only workers load CUDA."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hip_regress._devices.base import DeviceInfo, VramProbe
from hip_regress._devices.hardware import HardwareDevice, PhysicalGpu, select
from hip_regress._devices.neighbours import User
from hip_regress._errors import HarnessError, UsageError
from hip_regress._words import DeviceKind, Driver


@contextmanager
def nvml(purpose: str) -> Iterator[Any]:
    """The NVML module, with its errors turned into ours."""
    try:
        import pynvml
    except ImportError:
        raise HarnessError("--device cuda needs nvidia-ml-py; run: pip install 'hip-regress[cuda]'") from None
    try:
        yield pynvml
    except pynvml.NVMLError as error:
        raise HarnessError(
            f"cannot {purpose}: {error}; check that `nvidia-smi` works here (Docker needs --gpus all)"
        ) from error


@dataclass
class NvmlProbe:
    handle: object
    name: str = "nvml"

    def used(self) -> int:
        with nvml("read the NVIDIA GPU's memory") as library:
            return int(library.nvmlDeviceGetMemoryInfo(self.handle).used)


@dataclass(frozen=True)
class NvidiaGpu(PhysicalGpu):
    uuid: str
    handle: object


class CudaDevice(HardwareDevice[NvidiaGpu]):
    _log_pattern = r"NVRM|nvidia"

    def __init__(
        self, numbers: Sequence[int] = (), lock_dir: Path | None = None, root: Path = Path("/")
    ) -> None:
        with nvml("use an NVIDIA GPU") as library:
            library.nvmlInit()
            gpus = select(_visible(_discover(library)), numbers)
            for gpu in gpus:
                _refuse_unusable(library, gpu)
            version = library.nvmlSystemGetDriverVersion()
        super().__init__(gpus, lock_dir, root)
        first = gpus[0]
        self.info = DeviceInfo(
            DeviceKind.CUDA, first.name, first.target, Driver.NVIDIA, version, first.vram_total, len(gpus)
        )

    def _environment(self, gpus: Sequence[NvidiaGpu]) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in gpus)}

    def _probe(self, gpu: NvidiaGpu) -> VramProbe:
        return NvmlProbe(gpu.handle)

    def _users(self, gpu: NvidiaGpu) -> list[User]:
        with nvml("list the NVIDIA GPU's processes") as library:
            try:
                processes = library.nvmlDeviceGetComputeRunningProcesses(gpu.handle)
            except library.NVMLError:  # sandboxes refuse
                return []
        return [(process.pid, process.usedGpuMemory or 0) for process in processes]


def _discover(library: Any) -> list[NvidiaGpu]:
    gpus = []
    for index in range(library.nvmlDeviceGetCount()):
        try:
            handle = library.nvmlDeviceGetHandleByIndex(index)
        except library.NVMLError_NoPermission:  # another job's, which CUDA does not number either
            continue
        major, minor = library.nvmlDeviceGetCudaComputeCapability(handle)
        uuid = library.nvmlDeviceGetUUID(handle)
        try:
            pci = library.nvmlDeviceGetPciInfo(handle)
            address = f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0"
        except library.NVMLError:  # sandboxes hide it; the lock needs some name for the card
            address = uuid
        total = library.nvmlDeviceGetMemoryInfo(handle).total
        gpus.append(
            NvidiaGpu(library.nvmlDeviceGetName(handle), f"sm_{major}{minor}", total, address, uuid, handle)
        )
    if not gpus:
        raise HarnessError("this machine has no NVIDIA GPU that we may use; use --device virtual")
    return gpus


def _visible(gpus: list[NvidiaGpu]) -> list[NvidiaGpu]:
    """CUDA's rule: indices or unique UUID prefixes, up to the first entry that is neither."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return gpus
    # NVML counts in PCI order. CUDA puts the fastest first, which agrees only if all are alike.
    same_order = len({gpu.name for gpu in gpus}) == 1 or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    visible: list[NvidiaGpu] = []
    for entry in map(str.strip, setting.split(",")):
        if re.fullmatch("[0-9]{1,9}", entry):
            if not same_order:
                raise UsageError(
                    "the GPUs differ, so CUDA_VISIBLE_DEVICES's numbers are ambiguous; "
                    "use UUIDs, or set CUDA_DEVICE_ORDER=PCI_BUS_ID"
                )
            matches = gpus[int(entry) :][:1]
        else:
            matches = [gpu for gpu in gpus if entry.startswith("GPU-") and gpu.uuid.startswith(entry)]
        if len(matches) != 1 or matches[0] in visible:
            break
        visible += matches
    if not visible:
        raise HarnessError(f"CUDA_VISIBLE_DEVICES={setting!r} leaves no whole GPU; correct it or unset it")
    return visible


def _refuse_unusable(library: Any, gpu: NvidiaGpu) -> None:
    def setting(query: Any) -> Any:
        try:
            return query(gpu.handle)
        except library.NVMLError:  # this GPU has no such setting
            return None

    mig = setting(library.nvmlDeviceGetMigMode)
    if mig and mig[0] == library.NVML_DEVICE_MIG_ENABLE:
        problem = "is split by MIG, so its memory cannot be read as a whole"
    elif setting(library.nvmlDeviceGetComputeMode) not in (None, library.NVML_COMPUTEMODE_DEFAULT):
        problem = "is not in the default compute mode, so two processes cannot share it"
    else:
        return
    raise HarnessError(f"the {gpu.name} at {gpu.pci_address} {problem}; choose another with --gpu")
