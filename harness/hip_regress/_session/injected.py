"""Code that the user's environment puts into the workers. A run with any says nothing of ROCm alone."""

import os
from importlib.machinery import PathFinder


def injected() -> list[str]:
    """`hip-regress exec` preloads the virtual GPU, which `--device amd` then takes for hardware."""
    preloads = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    folders = [folder for folder in os.environ.get("PYTHONPATH", "").split(":") if folder]
    hooks = [name for name in ("sitecustomize", "usercustomize") if PathFinder.find_spec(name, folders)]
    virtual = ["the virtual GPU"] * ("HIP_REGRESS_VIRTUAL_GPU" in os.environ)
    return [*virtual, *map(os.path.basename, preloads), *hooks]
