"""What rocm-smi and amd-smi share: both print JSON amid noise, and both can fail with status 0."""

import json
import os
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hip_regress._errors import HarnessError
from hip_regress._probes.vram import VramProbe


@dataclass
class SmiTool(ABC):
    command: Sequence[str]
    pci_address: str
    gtt: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    witness: VramProbe | None = None  # reads the counter itself
    deadline: float = 60
    name: str = ""
    has_vram: bool = True

    def used(self) -> int:
        was_idle = self._is_idle()
        # Where there is no VRAM, both tools report KFD's count as VRAM, and that is the GTT over again.
        pools = self._used(["vram"] * self.has_vram + ["gtt"] * self.gtt)
        if (not pools or 0 in pools) and not (was_idle or self._is_idle()):
            raise self._failure("reports 0 bytes in use, as it does when it cannot read the counter")
        return sum(pools)

    def _is_idle(self) -> bool:
        try:
            return self.witness is not None and self.witness.used() == 0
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
