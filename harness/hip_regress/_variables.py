"""The environment variables that a GPU runtime reads, and which of them change what it does."""

import re
from collections.abc import Mapping
from typing import Any

from hip_regress._words import IPC_MODE_VARIABLE, DeviceKind

# From CLR's flags.hpp and ROCr's flag.h.
_READ = re.compile(
    r"(HIP|HIPRTC|HSA|HSAKMT|ROCR|ROCM|ROC|AMD|GPU|CUDA|DEBUG_CLR|DEBUG_HIP|DEBUG_GPU|CPU_MEMORY)_"
    r"(?!REGRESS_|COMGR_CACHE_DIR)"
    r"|(CQ_THREAD_STACK_SIZE|DISABLE_DEFERRED_ALLOC|MEMOBJ_BASE_ADDR_ALIGN|PARAMETERS_MIN_ALIGNMENT|REMOTE_ALLOC)$"
)
_SECRET = re.compile(r"TOKEN|SECRET|(?<!BY)PASS|KEY|CRED|AUTH", re.IGNORECASE)
# A stack's own fields tell the IPC mode and the GPUs. The others are for logs, builds and container images.
_NO_SETTING = re.compile(
    rf"{IPC_MODE_VARIABLE}|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|AMD_LOG_.*|HSAKMT_DEBUG_LEVEL"
    r"|ROCM_.*|.*ROCM_VERSION|(CUDA|HIP)_.*VERSION|HIP_(PLATFORM|COMPILER|RUNTIME)|.*_(ARCHS?|TARGETS)"
)


def gpu_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The only environment variables that are ever recorded."""
    names = (name for name in environment if _READ.match(name) and not _SECRET.search(name))
    return {name: environment[name] for name in sorted(names)}


def settings_of(stack: Mapping[str, Any]) -> dict[str, str]:
    """Those of a recorded stack's variables that change how its runtime behaves."""
    variables, is_cuda = stack.get("variables"), stack.get("device") == DeviceKind.CUDA
    return {
        name: str(value)
        for name, value in (variables.items() if isinstance(variables, dict) else ())
        if name.startswith("CUDA_") == is_cuda
        and not _NO_SETTING.fullmatch(name)
        and (name == "HSA_TOOLS_LIB" or not str(value).startswith("/"))
    }


def describe_settings(settings: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())
