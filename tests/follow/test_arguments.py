"""A call has all its values, and a launch has the pointers that its kernel's metadata tells of."""

import sys

import pytest

from hip_regress._calls.constants import Access
from hip_regress._runtimes import PINNED
from hip_regress._session.kernels import kernel_image

PRELUDE = """\
from ctypes import *
hip, P = CDLL("libamdhip64.so"), c_void_p
def made(function, *arguments):
    result = P()
    assert getattr(hip, function)(byref(result), *arguments) == 0, function
    return result
"""

ARRAYS = """
pool = made("hipDeviceGetDefaultMemPool", 0)
hip.hipMemPoolSetAccess(pool, (c_int * 9)(1, 0, 3, 1, 7, 1, 1, 9, 3), c_size_t(3))
hip.hipMemPoolSetAccess(pool, P(1 << 40), c_size_t(0))
graph, nodes = made("hipGraphCreate", 0), (P * 100)()
nodes[:] = [made("hipGraphAddEmptyNode", graph, None, c_size_t(0)) for _ in nodes]
hip.hipGraphAddMemFreeNode(byref(P()), graph, nodes, c_size_t(100), None)
hip.hipMemCreate(byref(P()), c_size_t(1 << 21), (c_int * 8)(1, 0, 3, 0), c_uint64(5))
print(*nodes)
"""

KERNELS = {
    "first": """struct Pair { int* inside; long number; };
        extern "C" __global__ void mix(char n, const int* __restrict__ from, long k, Pair pair, int* to) {
          *to = *from + n + k + pair.number;
        }""",
    "second": 'extern "C" __global__ void mix(int* to, long number) { *to = number; }',
}

LAUNCHES = """
a, b, c = buffers = [made("hipMalloc", c_size_t(64)) for _ in range(3)]
def load(name):
    module = made("hipModuleLoadData", open(name, "rb").read())
    return module, made("hipModuleGetFunction", module, b"mix")
def launch(kernel, *values, extra=None):
    listed = (P * len(values))(*map(addressof, values)) if values else None
    assert hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, P(), listed, extra) == 0
(module, first), (_, second) = load("first"), load("second")
launch(first, c_char(), a, c, (P * 2)(c, c), b)
launch(first, c_char(), a, c, (P * 2)(c, c), a)
packed, size = (P * 6)(c, b, c, c, c, a), c_size_t(48)
launch(first, extra=(P * 5)(1, addressof(packed), 2, addressof(size), 3))
hip.hipDeviceSynchronize(), hip.hipModuleUnload(module)
launch(load("second")[1], b, c)
to, values = P(a.value), (P * 2)(0, addressof(c))
values[0] = addressof(to)
for count in range(600):
    to.value = (b if count == 500 else a).value
    hip.hipModuleLaunchKernel(second, 1, 1, 1, 1, 1, 1, 0, P(), values, P())
hip.hipDeviceSynchronize()
"""

COMPILED = """\
#include <hip/hip_runtime.h>
template <class T> __global__ void copy(T* to, long n, const T* __restrict__ from) { *to = *from + n; }
int main() {
  int *to, *from;
  if (hipMalloc(&to, 4) || hipMalloc(&from, 4)) return 1;
  copy<<<1, 1>>>(to, (long)from, from);
  return hipDeviceSynchronize();
}
"""


def test_arrays_are_whole_and_unusual_values_are_kept(follow):
    seen = follow(sys.executable, "-c", PRELUDE + ARRAYS)
    listed, empty = (call.arguments for call in seen.named("hipMemPoolSetAccess"))
    flags = Access.hipMemAccessFlagsProtReadWrite, Access.hipMemAccessFlagsProtRead
    assert (listed["devices"], listed["each_flags"], empty["devices"]) == ((0, 7, 9), (*flags, flags[0]), ())
    (free,), (create,) = seen.named("hipGraphAddMemFreeNode"), seen.named("hipMemCreate")
    assert free.arguments["dependencies"] == tuple(map(int, seen.output.split()))
    assert (create.arguments["location"], create.arguments["4"]) == (3, 5)


@pytest.mark.parametrize(
    "runtime",
    [pytest.param(name, marks=[] if name == "7.2.4" else pytest.mark.exhaustive) for name in PINNED],
)
def test_a_launch_has_the_pointers_and_nothing_that_only_looks_like_one(follow, stack_of, tmp_path, runtime):
    for name, source in KERNELS.items():
        (tmp_path / "mix.cu").write_text(source)
        (tmp_path / name).write_bytes(kernel_image(stack_of(runtime).testbed, "mix", tmp_path / "mix.cu"))
    seen = follow(sys.executable, "-c", PRELUDE + LAUNCHES, runtime=runtime)
    assert seen.status == 0, seen.output
    a, b, _ = (call.results["pointer"] for call in seen.named("hipMalloc"))
    launches = seen.named("hipModuleLaunchKernel")
    found = [(call.arguments["pointers"], call.arguments["read_only"]) for call in launches]
    assert found[:4] == [((a, b), (a,)), ((a, a), ()), ((b, a), (b,)), ((b,), ())]
    assert (len(found), found[-2:]) == (256 + 2, [((b,), ()), ((a,), ())])
    assert f"pointers=[{a:#x}, {b:#x}]" in str(launches[0])


@pytest.mark.exhaustive
@pytest.mark.parametrize(("runtime", "level"), [("6.0.2", "-O0"), ("6.4.3", "-O2"), ("7.2.4", "-O2")])
def test_so_has_a_kernel_that_is_compiled_in(follow, tmp_path, runtime, level):
    (tmp_path / "kv.cpp").write_text(COMPILED)
    seen = follow("sh", "-c", f"hipcc -g {level} kv.cpp && ./a.out", runtime=runtime)
    assert seen.status == 0, seen.output
    buffers, (launch,) = seen.named("hipMalloc"), seen.named("hipLaunchKernel")
    assert launch.arguments["pointers"] == tuple(call.results["pointer"] for call in buffers)
    assert [call.origin.where for call in (*buffers, launch)] == ["kv.cpp:5", "kv.cpp:5", "kv.cpp:6"]
