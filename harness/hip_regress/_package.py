"""This package's version, and where its cases, kernels and the virtual GPU's source are."""

from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_BUNDLED = _PACKAGE / "_bundled"
_INSTALLED = _BUNDLED.is_dir()

CASES = (_BUNDLED if _INSTALLED else _PACKAGE.parent.parent) / "cases"
KERNELS = (_BUNDLED if _INSTALLED else _PACKAGE.parent.parent) / "kernels"
VIRTUAL_GPU_SOURCE = (_BUNDLED if _INSTALLED else _PACKAGE.parent) / "virtual_gpu"


def own_version() -> str:
    try:
        return metadata.version("hip-regress")
    except metadata.PackageNotFoundError:
        return "checkout"
