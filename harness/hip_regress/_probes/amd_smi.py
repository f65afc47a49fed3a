"""Device memory as amd-smi, the successor of rocm-smi, reports it: in whole MiB."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hip_regress._probes.smi_tool import SmiTool
from hip_regress._units import MiB


@dataclass
class AmdSmiProbe(SmiTool):
    name: str = "amd-smi"

    def _used(self, pools: Sequence[str]) -> list[int]:
        index = self._index
        usages = [
            gpu.get("mem_usage") for gpu in self._gpus("metric", "--mem-usage") if gpu.get("gpu") == index
        ]
        usage = usages[0] if usages and isinstance(usages[0], dict) else {}
        absent = (0, "0 MB", {"value": 0, "unit": "MB"})
        return [
            self._bytes(usage.get(f"used_{pool}"))
            for pool in pools
            if usage.get(f"total_{pool}") not in absent
        ]

    @functools.cached_property
    def _index(self) -> object:
        for gpu in self._gpus("list"):
            if self._is_ours(gpu.get("bdf")):
                return gpu.get("gpu")
        raise self._failure(f"lists no GPU at {self.pci_address}")

    def _gpus(self, *arguments: str) -> list[dict[str, Any]]:
        answer = self._ask(*arguments)
        if isinstance(answer, dict):
            answer = answer.get("gpu_data", [answer])
        return [gpu for gpu in answer if isinstance(gpu, dict)] if isinstance(answer, list) else []

    def _bytes(self, reading: object) -> int:
        if isinstance(reading, dict):
            reading = f"{reading.get('value')} {reading.get('unit')}"
        # Its "MB" is 2**20 bytes.
        match = re.fullmatch(r"([0-9]+)(?: Mi?B)?", str(reading))
        if match is None:
            raise self._failure(f"gives {reading!r} as the memory in use on {self.pci_address}")
        return int(match[1]) * MiB
