"""What a buffer holds: one byte throughout, or a ramp of integers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Ramp:
    """32-bit integers: number i is `(i % period) ** power`."""

    period: int
    power: int = 1


Pattern = int | Ramp


def render(pattern: Pattern, size: int) -> bytes:
    if isinstance(pattern, int):
        return bytes([pattern % 256]) * size
    count = min(pattern.period, size // 4 + 1)
    cycle = b"".join(pow(i, pattern.power, 1 << 32).to_bytes(4, "little") for i in range(count))
    return (cycle * (size // len(cycle) + 1))[:size]
