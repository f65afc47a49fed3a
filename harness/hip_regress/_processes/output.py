"""A process's output, bounded: its beginning and its end."""

from hip_regress._units import KiB, format_bytes

_HEAD, _TAIL = 16 * KiB, 240 * KiB


class Output:
    def __init__(self) -> None:
        self.total = 0
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self.total += len(data)
        self._kept += data
        del self._kept[_HEAD : max(_HEAD, len(self._kept) - _TAIL)]

    def __str__(self) -> str:
        cut = self.total - len(self._kept)
        notice = f"\n[{format_bytes(cut)} of output cut]\n".encode() if cut else b""
        return (self._kept[:_HEAD] + notice + self._kept[_HEAD:]).decode(errors="replace")
