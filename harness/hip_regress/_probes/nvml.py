"""Device memory of an NVIDIA GPU. NVML creates no context, so it takes none of that memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from hip_regress._errors import HarnessError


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
