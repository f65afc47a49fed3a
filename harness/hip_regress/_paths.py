"""Where the cases, kernels and the virtual GPU's source are, in a checkout or an install."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_BUNDLED = _PACKAGE / "_bundled"
_INSTALLED = _BUNDLED.is_dir()

CASES = (_BUNDLED if _INSTALLED else _PACKAGE.parent.parent) / "cases"
KERNELS = (_BUNDLED if _INSTALLED else _PACKAGE.parent.parent) / "kernels"
VIRTUAL_GPU_SOURCE = (_BUNDLED if _INSTALLED else _PACKAGE.parent) / "virtual_gpu"
