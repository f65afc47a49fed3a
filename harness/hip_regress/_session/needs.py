"""What a case asks of the device, and whether this stack can give it."""

from hip_regress._catalogue.entry import Entry
from hip_regress._devices.base import Needs
from hip_regress._errors import Reason, UnsupportedError
from hip_regress._session.stack import Stack
from hip_regress._words import DeviceKind


def needs_of(entry: Entry, stack: Stack, measures_vram: bool, allow_harmful: bool) -> Needs:
    traits = stack.traits
    if traits.device == DeviceKind.CUDA and entry.no_cuda_reference:
        raise UnsupportedError(f"CUDA is no reference: {entry.no_cuda_reference}", Reason.SKIPPED)
    is_harmful = stack.testbed.is_hardware and entry.may_harm(traits)
    if is_harmful and not allow_harmful:
        raise UnsupportedError(
            f"runs on a real GPU only with --allow-harmful: {entry.harmful}", Reason.HARMFUL
        )
    depends_on_mode = entry.ipc_mode or any(bug.ipc_mode for bug in entry.known)
    if depends_on_mode and stack.testbed.runtime and not traits.ipc_mode:
        raise UnsupportedError(
            "its verdict depends on the IPC mode, which cannot be told; give --ipc-mode", Reason.SKIPPED
        )
    if entry.ipc_mode not in (None, traits.ipc_mode):
        raise UnsupportedError(f"needs {entry.ipc_mode} IPC")
    # A case that fills the card must not do so beside others.
    exclusive = measures_vram or entry.vram is not None or is_harmful
    return Needs(entry.gpus, exclusive, entry.driver, entry.vram, harm_allowed=allow_harmful)
