"""One private set of virtual GPUs, for the processes that are given its environment."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import mkdtemp

from hip_regress._devices.base import Lease, Overhead
from hip_regress._devices.virtual import observer
from hip_regress._devices.virtual.build import library
from hip_regress._devices.virtual.config import VirtualConfig
from hip_regress._devices.virtual.folder import write_folder
from hip_regress._devices.virtual.queues import VirtualQueues
from hip_regress._errors import HarnessError
from hip_regress._runtimes.loader import preloadable


class VirtualGpu(Lease):
    """All of its files are in a new subfolder of `folder`, from construction until it is closed."""

    queues: VirtualQueues

    def __init__(self, folder: Path, config: VirtualConfig) -> None:
        self.config = config
        self.driver = config.driver
        observer.load()
        with ExitStack() as cleanup:
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.folder = Path(mkdtemp(prefix="gpu-", dir=folder)).resolve()
                cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
                write_folder(self.folder, config)
                preloads = [os.environ.get("LD_PRELOAD", ""), preloadable(library(), cleanup)]
            except OSError as error:
                raise HarnessError(
                    f"cannot set up a virtual GPU in {folder}: {error.strerror}; "
                    "set TMPDIR to a folder with free space that you can write to"
                ) from error
            self._cleanup = cleanup.pop_all()
        self.environment = {
            # A sanitizer's runtime, if one is preloaded, insists on coming first.
            "LD_PRELOAD": ":".join(filter(None, preloads)),
            "HIP_REGRESS_VIRTUAL_GPU": str(self.folder),
        }
        self.probes = [observer.VirtualProbe(self.folder, gpu) for gpu in range(config.gpus)]
        self.addresses = [card.pci_address for card in config.cards]
        self.queues = VirtualQueues(self.folder)

    def __enter__(self) -> "VirtualGpu":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def pci_address(self, gpu: int = 0) -> str:
        return self.config.cards[gpu].pci_address

    def faults(self) -> list[str]:
        return list(dict.fromkeys(self._journal("faults")))

    def log(self) -> list[str]:
        return self._journal("log")

    def overhead(self, pid: int) -> Overhead:
        descriptors = 0
        # Any entry can vanish while we look, and so can the process.
        with suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    descriptors += descriptor.readlink() == self.folder / "ledger"
        return Overhead(descriptors=descriptors, threads=len(self.queues.threads(pid)))

    def other_jobs(self, own_pids: frozenset[int]) -> list[str]:
        return [f"process {pid}" for pid in observer.processes(self.folder) if pid not in own_pids]

    def _journal(self, name: str) -> list[str]:
        try:
            return [line for line in (self.folder / name).read_text(errors="replace").splitlines() if line]
        except OSError as error:
            raise HarnessError(f"the virtual GPU's folder {self.folder} is gone: {error.strerror}") from error
