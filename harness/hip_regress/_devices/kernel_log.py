"""The GPU driver's new lines in the kernel's log, where we may read it."""

import os
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

_KEPT_LINES = 200
_RECORD = re.compile(r"^[0-9]+,[0-9]+,([0-9]+),[^;\n]*;(.*)$", re.MULTILINE)
_PCI_ADDRESS = re.compile(r"\b([0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2})\b")


class KernelLog:
    def __init__(self, descriptor: int | None, pattern: str, pci_addresses: Collection[str]) -> None:
        self._descriptor = descriptor
        self._pattern = re.compile(pattern)
        self._cards = {address.rpartition(".")[0] for address in pci_addresses}
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._seen = 0

    def lines(self) -> list[str]:
        self._catch_up()
        cut = self._seen - len(self._lines)
        return [*([f"({cut} earlier lines cut)"] if cut else []), *self._lines]

    def close(self) -> None:
        if self._descriptor is not None:
            self._catch_up()
            os.close(self._descriptor)
            self._descriptor = None

    def _catch_up(self) -> None:
        while self._descriptor is not None:
            try:
                records = os.read(self._descriptor, 1 << 16)
            except BrokenPipeError:  # the kernel overwrote records before we read them
                continue
            except OSError:
                return
            if not records:
                return
            for microseconds, text in _RECORD.findall(records.decode(errors="replace")):
                named = set(_PCI_ADDRESS.findall(text))
                if self._pattern.search(text) and (not named or named & self._cards):
                    self._lines.append(f"[{int(microseconds) / 1e6:.6f}] {text}")
                    self._seen += 1


@contextmanager
def follow(root: Path, pattern: str, pci_addresses: Collection[str]) -> Iterator[KernelLog]:
    """Lines from now on that match `pattern`, except those about other people's cards."""
    descriptor = _open_at_end(root)
    log = KernelLog(descriptor, pattern, pci_addresses)
    try:
        yield log
    finally:
        log.close()


def is_readable(root: Path = Path("/")) -> bool:
    descriptor = _open_at_end(root)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is not None


def _open_at_end(root: Path) -> int | None:
    try:
        descriptor = os.open(root / "dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        os.lseek(descriptor, 0, os.SEEK_END)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor
