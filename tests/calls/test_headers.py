"""The descriptions of the calls, against ROCm's own headers. The C++ compiler is the judge."""

import ctypes
import dataclasses
import re
import subprocess
from enum import IntEnum

import pytest

from hip_regress._calls import constants, kinds
from hip_regress._calls.constants import Code, RocrStatus
from hip_regress._calls.description import OPERATIONS, Array, Blob, ByValue, Kind, Operation, Out, Struct
from hip_regress._calls.functions import FUNCTIONS, is_gpu_call
from hip_regress._calls.hip import HipCalls
from hip_regress._calls.other_calls import OTHER_CALLS
from hip_regress._calls.rocr import RocrCalls
from hip_regress._runtimes.pinned import install
from hip_regress._worker.caller import _Storage

PACKAGES = {"6.4.3": "headers-6.4.3", "7.2.4": "headers-7.2.4"}
LACKING = {
    "6.4.3": {
        *("hipMemGetHandleForAddressRange", "hipMemRangeHandleType", "hipMemRangeHandleTypeDmaBufFd"),
        *("hipMemAllocationTypeUncached", "hipMemLocationTypeHost"),
        *("HSA_EXT_POINTER_TYPE_HSA_VMEM", "HSA_STATUS_ERROR_NOT_SUPPORTED"),
    },
    "7.2.4": set(),
}
KINDS = [kind for kind in vars(kinds).values() if isinstance(kind, Kind) and kind.c_type]
CONSTANTS = {
    name: member
    for group in vars(constants).values()
    if isinstance(group, type) and issubclass(group, IntEnum)
    for name, member in group.__members__.items()
}

# An argument converts only to a type that C passes in the same way, and means the same by.
PROBES = """
#include <hsa/hsa_ext_amd.h>
#include <cstddef>
#include <type_traits>
using namespace std;

template <class Real, class Ours> constexpr bool alike() {
  if constexpr (is_same_v<Ours, void*>) return is_pointer_v<Real>;
  else if constexpr (is_integral_v<Ours> && is_integral_v<Real>) return sizeof(Real) == sizeof(Ours);
  else return is_same_v<remove_cv_t<Real>, Ours>;
}
template <class Ours> struct Value {
  template <class Real, enable_if_t<alike<Real, Ours>(), int> = 0> operator Real();
};
struct Skipped {
  template <class Real, enable_if_t<sizeof(Real) <= 8, int> = 0> operator Real();
};
template <class Ours> struct Address {
  template <class Real, enable_if_t<is_void_v<Real> || alike<Real, Ours>(), int> = 0> operator Real*();
};
"""


def arguments(parameter):
    if isinstance(parameter, Array):
        return [f"Address<{parameter.c_type}>()", "Value<size_t>()"]
    if isinstance(parameter, Struct):
        return [f"Address<{parameter.c_type}>()"]
    if isinstance(parameter, ByValue):
        return [f"{parameter.c_type}()"]
    if parameter.kind is kinds.SKIPPED:
        return ["Skipped()"]
    return [f"{'Address' if isinstance(parameter, Out) else 'Value'}<{parameter.kind.c_type}>()"]


def layout(struct):
    yield f"sizeof({struct.c_type}) <= {ctypes.sizeof(_Storage)}"
    if isinstance(struct, Array):
        yield f"sizeof({struct.c_type}) == {struct.stride}"
    for member in struct.members:
        field = f"declval<{struct.c_type}>().{member.path}" if member.path else f"{struct.c_type}()"
        yield f"alike<decltype({field}), {member.content.kind.c_type}>()"
        yield (
            f"offsetof({struct.c_type}, {member.path}) == {member.offset}"
            if member.path
            else f"{member.offset} == 0"
        )


def claims_of(operation):
    given = ", ".join(argument for parameter in operation.parameters for argument in arguments(parameter))
    result = "hsa_status_t" if operation.is_rocr else "hipError_t"
    for function in (operation.function, *operation.aliases):
        returned = "hsa_signal_value_t" if "_wait_" in function else result
        yield f"is_same_v<decltype({function}({given})), {returned}>"
    for parameter in operation.parameters:
        if isinstance(parameter, ByValue):
            yield f"(sizeof({parameter.c_type}) + 7) / 8 == {len(parameter.words)}"
        if isinstance(parameter, Struct):
            yield from layout(parameter)


def claims():
    for name, member in CONSTANTS.items():
        yield f"static_cast<long long>({name}) == {member:d}"
    for kind in (kind for kind in KINDS if not kind.element):
        yield f"sizeof({kind.c_type}) {'<=' if kind.ctype is Blob else '=='} {ctypes.sizeof(kind.ctype)}"
        if kind.enum and kind.ctype is ctypes.c_int:
            yield from (f"is_same_v<decltype({member.name}), {kind.c_type}>" for member in kind.enum)
    for operation in OPERATIONS:
        yield from claims_of(operation)
    stated_size = RocrCalls.hsa_amd_pointer_info.parameters[1].members[0].content.value
    yield f"sizeof(hsa_amd_pointer_info_t) == {stated_size}"


def compile_after_headers(release, source, *options):
    include = install(PACKAGES[release]) / "usr/include"
    # Without its default arguments, so that a description cannot leave one out.
    hip = re.sub(r"(?<!define )__dparm\(\w+\)", "", (include / "hip/hip_runtime_api.h").read_text())
    hip += "".join(re.findall(r'extern "C" hipError_t[^;]+;', (include / "hip/hip_ext.h").read_text()))
    command = ["g++", "-std=c++17", "-w", "-D__HIP_PLATFORM_AMD__", f"-I{include}", *options, "-xc++", "-"]
    return subprocess.run(command, input=hip + PROBES + source, text=True, capture_output=True, check=False)


def words(release):
    """Those of the headers, without their comments."""
    return set(re.findall(r"\w+", compile_after_headers(release, "", "-E", "-dD", "-P").stdout))


def refuted(release, statements):
    source = '#line 1 "claims"\n' + "".join(f"static_assert({statement});\n" for statement in statements)
    done = compile_after_headers(release, source, "-fsyntax-only")
    lines = sorted({int(line) for line in re.findall(r"^claims:(\d+):\d+: error", done.stderr, re.MULTILINE)})
    assert bool(lines) == bool(done.returncode), done.stderr
    return [statements[line - 1] for line in lines]


@pytest.mark.parametrize("release", PACKAGES)
def test_constants_layouts_and_signatures_are_the_headers(release):
    present = words(release)
    ours = {
        *CONSTANTS,
        *(operation.function for operation in OPERATIONS),
        *(kind.c_type.split()[-1].strip("*") for kind in KINDS),
    }
    assert ours - present == LACKING[release]
    checkable = [claim for claim in claims() if not LACKING[release] & set(re.findall(r"\w+", claim))]
    assert refuted(release, checkable) == []

    codes = {word for word in present if re.fullmatch(r"hipError[A-Z]\w+|HSA_STATUS_ERROR\w*", word)}
    assert codes - CONSTANTS.keys() == {"hipErrorTbd"}  # which only marks the end of the list


# Families of functions that neither take, give back, share, map, read or write memory, nor order work.
WITHOUT_EFFECT = re.compile(
    # They ask or set something of a device, a context, a stream, a pointer or an error.
    r"hip(?!DeviceGet(Default)?MemPool|MemGetHandle|IpcGet|ExternalMemoryGet)\w*(Get|Peek|Choose|Occupancy)\w*"
    r"|hip\w*Set(?!Access|MemPool|Device$)\w*|hipCtx\w+|hipDevicePrimaryCtx(Retain|Release)|hipMemAdvise\w*"
    r"|hip(Init|DeviceComputeCapability|Device(En|Dis)ablePeerAccess|Profiler\w+|ApiName|KernelNameRef\w*)"
    r"|hip(StreamCopyAttributes|StreamUpdateCaptureDependencies)"
    # They load code, or describe memory that another call has made.
    r"|hip(Module(Load|Unload)|Library|Link|ConfigureCall|SetupArgument)\w*|hip\w*(Tex|Surface|ChannelDesc)\w*"
    r"|hip\w*(UserObject|ExternalSemaphore$|GraphicsUnregister)\w*"
    # They edit a graph, whose launch has the effect.
    r"|hip(Drv)?Graph(?!AddMem(Alloc|Free))\w*(Node|Dependencies|Update|DotPrint)\w*"
)


def test_every_function_that_touches_memory_or_order_has_its_effect():
    headers = compile_after_headers("7.2.4", "", "-E", "-P").stdout
    declared = set(re.findall(r"\bhipError_t\s+(hip[A-Z]\w+)\s*\(", headers))
    with_effect = {name for name, function in FUNCTIONS.items() if function.effects}
    declared.remove("hipLaunchKernelEx")  # a template, which calls hipLaunchKernelExC
    assert len(declared) > 400
    assert sorted(name for name in declared - with_effect if not WITHOUT_EFFECT.fullmatch(name)) == []
    others = [operation for operation in OTHER_CALLS if is_gpu_call(operation.function)]
    assert refuted("7.2.4", [claim for operation in others for claim in claims_of(operation)]) == []


@pytest.mark.quick
def test_an_effect_names_its_functions_own_values():
    for name, function in FUNCTIONS.items():
        is_own = function.operations[0].effects
        for effect in function.effects if is_own else ():
            assert effect.subject in ("", "stream", "pool", *function.inputs), name
            assert {effect.result, *effect.extent} <= {"", *function.kinds}, name


def test_wrong_descriptions_are_refuted():
    pool, properties = HipCalls.hipMemPoolCreate.parameters
    *members, limit = properties.members

    def with_limit(**changes):
        changed = dataclasses.replace(properties, members=(*members, dataclasses.replace(limit, **changes)))
        return Operation(pool, changed, function="hipMemPoolCreate")

    pointer, size, stream = HipCalls.hipMallocAsync.parameters
    wrong = [
        with_limit(offset=16),
        with_limit(content=dataclasses.replace(limit.content, kind=kinds.UINT)),
        Operation(pointer, stream, size, function="hipMallocAsync"),
        Operation(pointer, dataclasses.replace(size, kind=kinds.INT), stream, function="hipMallocAsync"),
        Operation(pointer, size, dataclasses.replace(stream, kind=kinds.EVENT), function="hipMallocAsync"),
        Operation(*HipCalls.hipMemcpyAsync.parameters[:-1], function="hipMemcpyAsync"),
    ]
    assert len(refuted("7.2.4", [claim for operation in wrong for claim in claims_of(operation)])) == len(
        wrong
    )


@pytest.mark.quick
def test_number_alone_says_whose_code_it_is():
    assert not set(Code) & set(RocrStatus)
