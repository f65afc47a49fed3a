"""Device memory as rocm-smi reports it, which is what most bug reports quote."""

from collections.abc import Sequence
from dataclasses import dataclass

from hip_regress._probes.smi_tool import SmiTool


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
