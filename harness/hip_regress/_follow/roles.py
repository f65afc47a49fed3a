"""What the follower must do about each function. It follows from the function's effect."""

from enum import IntFlag

from hip_regress._calls.effects import Sort, Verb
from hip_regress._calls.functions import CFunction, function_named
from hip_regress._follow.decoding import DECODERS


class Role(IntFlag):
    """board.h says what each means."""

    QUIET = 1
    GIVES_BACK = 2
    ALLOCATES = 4
    ALWAYS = 8
    FREES_TO_POOL = 16
    SETTLES_POOL = 32
    SHARES = 64
    SETS_DEVICE = 128
    RETURNS_VALUE = 256
    NOT_FOLLOWED = 512
    MEASURED_ALONE = 1024
    OVERHEAD = 2048
    MAY_REPEAT = 4096
    BRACKETED = 8192
    READS_USE = 16384
    SWAPS = 32768


# These return no error code, or only repeat that of an earlier call.
_NOT_FOLLOWED = (
    *("hipGetErrorName", "hipGetErrorString", "hipApiName", "hipGetCmdName", "hipCreateChannelDesc"),
    *("hipKernelNameRef", "hipKernelNameRefByPtr", "hipGetStreamDeviceId", "hipRegisterTracerCallback"),
    *("hipGetLastError", "hipPeekAtLastError", "hipExtGetLastError"),
)
_OVERHEAD = ("hsa_queue_create", "hsa_executable_load_agent_code_object")
_TAKE_NOTHING = {
    Verb.FINISHES,
    Verb.SELECTS,
    Verb.SWAPS_MODE,
    Verb.FINDS_POOL,
    Verb.FINDS_DEFAULT_POOL,
    Verb.ENDS,
}
_WITHOUT_MEMORY = ("stream", "event", "graph", "executable", "fd")


def _may_repeat(function: CFunction) -> bool:
    """The same work or wait again at once changes no order, unless it is for an event that others share."""
    is_for_event = "event" in function.inputs and Verb.QUEUES not in function.verbs
    return not is_for_event and function.verbs - {Verb.TELLS} in ({Verb.QUEUES}, {Verb.FINISHES})


def _roles(name: str, function: CFunction) -> Role:
    verbs, sorts = function.verbs, {effect.sort for effect in function.effects}
    released = [effect.subject for effect in function.effects if effect.verb is Verb.RELEASES]
    frees_in_order = bool(released) and Verb.QUEUES in verbs
    frees = not frees_in_order and any(subject not in _WITHOUT_MEMORY for subject in released)
    is_wait = verbs == {Verb.FINISHES} and "event" not in function.inputs
    holds = {
        Role.QUIET: Verb.TELLS in verbs
        or (verbs and verbs <= _TAKE_NOTHING)
        or frees_in_order
        or released == ["fd"],
        Role.GIVES_BACK: frees or verbs & {Verb.UNMAPS, Verb.TRIMS, Verb.RESETS},
        Role.ALLOCATES: function.allocates and DECODERS[name].word_of("size") == 1,
        Role.ALWAYS: verbs - {Verb.TELLS},
        Role.FREES_TO_POOL: frees_in_order,
        Role.SETTLES_POOL: is_wait or Verb.LAUNCHES in verbs,
        Role.SHARES: "fd" in function.kinds and verbs & {Verb.EXPORTS, Verb.IMPORTS},
        Role.SETS_DEVICE: Verb.SELECTS in verbs,
        Role.RETURNS_VALUE: name == "hsa_signal_wait_scacquire",
        Role.MEASURED_ALONE: Sort.ALLOCATION in sorts,
        Role.MAY_REPEAT: _may_repeat(function),
        Role.BRACKETED: verbs & {Verb.EXPORTS, Verb.IMPORTS} or function.family == "hipHostFree",
        Role.SWAPS: Verb.SWAPS_MODE in verbs,
        Role.READS_USE: function.family == "hipMemGetInfo",
    }
    return Role(sum(role for role in holds if holds[role]))


ROLES = {"exit": Role.QUIET} | {name: _roles(name, function_named(name)) for name in DECODERS}
ROLES |= dict.fromkeys(_NOT_FOLLOWED, Role.NOT_FOLLOWED) | dict.fromkeys(_OVERHEAD, Role.OVERHEAD)
