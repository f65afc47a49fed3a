"""Byte counts."""

KiB = 1 << 10
MiB = 1 << 20
GiB = 1 << 30
TiB = 1 << 40


def format_bytes(count: float) -> str:
    for name, unit in (("TiB", TiB), ("GiB", GiB), ("MiB", MiB), ("KiB", KiB)):
        # Rounding must not print "1024.0 MiB".
        if abs(count) >= unit * 0.9995:
            return f"{count / unit:.1f} {name}"
    return f"{int(count)} B"
