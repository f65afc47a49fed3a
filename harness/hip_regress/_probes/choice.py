"""`--probe`: which of the three ways to read an AMD card's memory."""

import os
import shutil
import sys
from pathlib import Path

from hip_regress._errors import HarnessError, UsageError
from hip_regress._probes.amd_smi import AmdSmiProbe
from hip_regress._probes.rocm_smi import RocmSmiProbe
from hip_regress._probes.sysfs import SysfsProbe
from hip_regress._probes.vram import VramProbe
from hip_regress._runtimes import install_tool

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
            probes[kind.name] = kind([program], pci_address, gtt, witness=sysfs, has_vram=sysfs.has_vram)
    if choice == "rocm-smi" and choice not in probes:
        probes[choice] = RocmSmiProbe(
            pinned_rocm_smi(), pci_address, gtt, witness=sysfs, has_vram=sysfs.has_vram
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
