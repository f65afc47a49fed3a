"""The three ways to read an AMD card's memory: amdgpu's own counters in sysfs, rocm-smi and amd-smi.

Both tools read those counters too. They print JSON amid noise, and can fail with status 0.
"""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hip_regress._devices.base import VramProbe
from hip_regress._errors import HarnessError, UsageError
from hip_regress._runtimes import install_tool
from hip_regress._units import MiB


def _pools(vram: bool, gtt: bool) -> list[str]:
    return [name for name, is_counted in (("vram", vram), ("gtt", gtt)) if is_counted]


@dataclass
class SysfsProbe:
    folder: Path  # of the PCI device
    gtt: bool = False  # an APU takes device memory from system memory too
    name: str = "sysfs"

    @property
    def has_vram(self) -> bool:
        """An MI300A has none. Older kernels give its total as 0, and recent ones hide its VRAM counters."""
        total = self.folder / "mem_info_vram_total"
        return not self.gtt or (total.exists() and self._counter("vram_total") > 0)

    def used(self) -> int:
        return sum(self._counter(f"{pool}_used") for pool in _pools(self.has_vram, self.gtt))

    def _counter(self, name: str) -> int:
        path = self.folder / f"mem_info_{name}"
        try:
            return int(path.read_bytes())
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it holds no number"
            raise HarnessError(
                f"cannot read {path}: {reason}; the GPU may be resetting, or /sys may be masked "
                "in this container: see `hip-regress doctor`"
            ) from error


@dataclass
class SmiTool(ABC):
    command: Sequence[str]
    pci_address: str
    gtt: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    counter: VramProbe | None = None  # reads the counter itself
    deadline: float = 60
    name: str = ""
    has_vram: bool = True

    def used(self) -> int:
        was_idle = self._is_idle()
        # Where there is no VRAM, both tools report KFD's count as VRAM, and that is the GTT over again.
        pools = self._used(_pools(self.has_vram, self.gtt))
        if (not pools or 0 in pools) and not (was_idle or self._is_idle()):
            raise self._failure("reports 0 bytes in use, as it does when it cannot read the counter")
        return sum(pools)

    def _is_idle(self) -> bool:
        try:
            return self.counter is not None and self.counter.used() == 0
        except HarnessError:
            return False

    @abstractmethod
    def _used(self, pools: Sequence[str]) -> list[int]:
        """Bytes in use in each of these pools that the tool says the card has."""

    def _is_ours(self, address: object) -> bool:
        """The tools number cards in their own way, whatever *_VISIBLE_DEVICES says."""
        return str(address).lower() == self.pci_address.lower()

    def _ask(self, *arguments: str) -> Any:
        try:
            done = subprocess.run(
                [*self.command, *arguments, "--json"],
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=self.deadline,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise self._failure(f"gave no answer in {self.deadline:g} s") from None
        except OSError as error:
            raise self._failure(f"cannot be started: {error.strerror}") from error
        for start in re.finditer(r"^[{\[]", done.stdout, re.MULTILINE):
            try:
                return json.JSONDecoder().raw_decode(done.stdout, start.start())[0]
            except ValueError:
                continue
        said = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2][:200]
        raise self._failure(f"printed no readings (status {done.returncode}{f', {said!r}' if said else ''})")

    def _failure(self, what: str) -> HarnessError:
        return HarnessError(f"{self.name} {what}; try --probe sysfs, or see `hip-regress doctor`")


@dataclass
class RocmSmiProbe(SmiTool):
    name: str = "rocm-smi"

    def _used(self, pools: Sequence[str]) -> list[int]:
        answer = self._ask("--showbus", "--showmeminfo", *pools)
        cards = answer.values() if isinstance(answer, dict) else ()
        # Partitions may repeat their card's address. The first is the one that owns the counters.
        card = next(
            (card for card in cards if isinstance(card, dict) and self._is_ours(card.get("PCI Bus"))), None
        )
        if card is None:
            raise self._failure(f"lists no GPU at {self.pci_address}")
        pools = [pool for pool in pools if card.get(f"{pool.upper()} Total Memory (B)") != "0"]
        readings = [str(card.get(f"{pool.upper()} Total Used Memory (B)")) for pool in pools]
        if not all(reading.isdecimal() for reading in readings):
            raise self._failure(f"gives {readings!r} as the memory in use on {self.pci_address}")
        return [int(reading) for reading in readings]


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


PROBES = ("auto", "sysfs", "rocm-smi", "amd-smi")


def pinned_rocm_smi() -> list[str]:
    return [sys.executable, str(install_tool("rocm-smi"))]


def amd_probe(choice: str, pci_address: str, folder: Path, gtt: bool, rocm_root: Path | None) -> VramProbe:
    """A probe that has just read the card. `auto` takes the quickest that can."""
    search = os.pathsep.join([*([str(rocm_root / "bin")] if rocm_root else []), *os.get_exec_path()])
    sysfs = SysfsProbe(folder, gtt)
    probes: dict[str, VramProbe] = {"sysfs": sysfs}
    for kind in (AmdSmiProbe, RocmSmiProbe):
        if program := shutil.which(kind.name, path=search):
            probes[kind.name] = kind([program], pci_address, gtt, counter=sysfs, has_vram=sysfs.has_vram)
    if choice == "rocm-smi" and choice not in probes:
        probes[choice] = RocmSmiProbe(
            pinned_rocm_smi(), pci_address, gtt, counter=sysfs, has_vram=sysfs.has_vram
        )
    if choice != "auto" and choice not in probes:
        raise UsageError(
            f"--probe {choice}: it is not in ROCm's bin folder or on PATH; install it, or use sysfs"
        )
    failures = []
    for probe in probes.values() if choice == "auto" else [probes[choice]]:
        try:
            probe.used()
        except HarnessError as error:
            failures.append(str(error))
        else:
            return probe
    raise HarnessError("\n".join(failures))
