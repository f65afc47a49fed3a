"""Read sysfs, where any file may be absent or forbidden."""

import os
from pathlib import Path


def entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in os.listdir(folder)]
    except OSError:
        return []


def text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def number(path: Path) -> int:
    return int(value) if (value := text(path)).isdecimal() else 0
