"""*_VISIBLE_DEVICES, as ROCr and then HIP apply them. Their rules differ, and so do ours."""

import os
import re
from collections.abc import Callable, Sequence

from hip_regress._devices.amd.topology import AmdGpu
from hip_regress._errors import HarnessError


def visible_gpus(gpus: Sequence[AmdGpu]) -> list[AmdGpu]:
    """The GPUs that a HIP program started from here would see, in its order."""
    # HIP takes a variable that is set but empty as naming no GPU.
    for_hip = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    return _apply(for_hip, _hip_filter, _apply("ROCR_VISIBLE_DEVICES", _rocr_filter, list(gpus)))


def environment_for(gpus: Sequence[AmdGpu]) -> dict[str, str]:
    """ROCr hides the others, so that no worker takes memory on a card that its case has not locked."""
    in_order = ",".join(map(str, range(len(gpus))))
    return {
        "ROCR_VISIBLE_DEVICES": ",".join(str(gpu.index) for gpu in gpus),
        "HIP_VISIBLE_DEVICES": in_order,
        "CUDA_VISIBLE_DEVICES": in_order,
    }


def _apply(
    variable: str, keep: Callable[[list[str], list[AmdGpu]], list[AmdGpu]], gpus: list[AmdGpu]
) -> list[AmdGpu]:
    setting = os.environ.get(variable)
    if setting is None:
        return gpus
    if kept := keep(setting.split(","), gpus):
        return kept
    raise HarnessError(
        f"{variable}={setting!r} selects none of the {len(gpus)} AMD GPU(s) that it can choose from; "
        "correct it or unset it, or use --device virtual"
    )


def _rocr_filter(entries: list[str], gpus: list[AmdGpu]) -> list[AmdGpu]:
    """Any case and spacing. An ambiguous UUID (partitions share one) or a repeat ends the list."""
    kept: list[AmdGpu] = []
    for entry in (entry.strip().lower() for entry in entries):
        if re.fullmatch("[0-9]{1,9}", entry):
            matches = gpus[int(entry) :][:1]
        else:
            matches = [gpu for gpu in gpus if len(entry) > 4 and _uuid(gpu).lower().startswith(entry)]
        if len(matches) != 1 or matches[0] in kept:
            break
        kept += matches
    return kept


def _hip_filter(entries: list[str], gpus: list[AmdGpu]) -> list[AmdGpu]:
    """Exact spelling. An ambiguous UUID means its first match, and a repeat is passed over."""
    kept: list[AmdGpu] = []
    for entry in entries:
        matches = [
            gpu
            for number, gpu in enumerate(gpus)
            if entry == str(number) or (entry.startswith("GPU-") and _uuid(gpu).startswith(entry))
        ]
        if not matches:
            break
        if matches[0] not in kept:
            kept.append(matches[0])
    return kept


def _uuid(gpu: AmdGpu) -> str:
    return f"GPU-{gpu.unique_id:016x}" if gpu.unique_id else ""
