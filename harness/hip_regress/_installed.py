"""The Python packages that the user has: in the active environment, or else in our own."""

import os
import sys
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple


class Package(NamedTuple):
    version: str
    folder: Path  # the site-packages that holds it
    python: str  # the interpreter that imports it


def package(name: str) -> Package | None:
    for python, folders in _environments():
        for found in distributions(name=name, path=folders):
            return Package(found.version, Path(str(found.locate_file(""))), python)
    return None


def _environments() -> Iterator[tuple[str, list[str]]]:
    """pipx and uv give hip-regress an environment of its own, which has none of the user's software."""
    for root in filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))):
        yield str(Path(root, "bin/python")), [*map(str, Path(root).glob("lib/python*/site-packages"))]
    yield sys.executable, sys.path
