"""Kernels compiled by hiprtc, against the host or against values worked out here."""

import ctypes
import functools
import itertools
import math
import operator
import random
import struct
import subprocess
from array import array
from pathlib import Path

import pytest

EXPRESSIONS = Path(__file__).parent / "kernels" / "expressions.cu"
BY_LANE = "-DINDEX=blockIdx.x*64+threadIdx.x"
FLOATS = {"f16": ("e", 10), "f32": ("f", 23), "f64": ("d", 52)}
COUNT = 2048


def operands(kind, seed):
    """Random bits, mixed with the values at which arithmetic goes wrong."""
    rng, width = random.Random(seed), int(kind[1:])
    words = []
    for _ in range(COUNT):
        word = rng.getrandbits(width)
        if kind in FLOATS:
            fraction = FLOATS[kind][1]
            top = (1 << width - 1 - fraction) - 1
            ordinary = top // 2 + rng.randint(-6, 6)
            exponent = rng.choice([0, 1, top - 1, top, *rng.choices(range(top), k=4), *[ordinary] * 6])
            word = word & ~(top << fraction) | exponent << fraction
            word &= -1 << rng.choice([0, 0, fraction - 2, fraction])
        else:
            edge = (1 << rng.randrange(width + 1)) - rng.randrange(2)
            word = rng.choice([word, word, word >> rng.randrange(width), edge, rng.randint(-3, 3)])
        words.append((word % (1 << width)).to_bytes(width // 8, "little"))
    return b"".join(words)


def differences(name, inputs, actual, expected):
    kind = name.split("_")[0]
    bits = {"8": "B", "16": "H", "32": "I", "64": "Q"}[kind[1:]]
    shown = FLOATS[kind][0] if kind in FLOATS else bits
    allowed = 4 if "near" in name else 0
    words = [struct.unpack(f"<{COUNT}{bits}", data) for data in (actual, expected)]
    values = [struct.unpack(f"<{COUNT}{shown}", data) for data in (actual, expected, *inputs)]
    for got_bits, want_bits, got, want, *given in zip(*words, *values, strict=True):
        if abs(got_bits - want_bits) > allowed and not (math.isnan(got) and math.isnan(want)):
            yield f"{name}{tuple(given)} gave {got}, not {want}"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    library = tmp_path_factory.mktemp("host") / "expressions.so"
    flags = ["-std=c++20", "-shared", "-fPIC", "-fwrapv", "-ffp-contract=off", "-x", "c++"]
    subprocess.run(["g++", *flags, EXPRESSIONS, "-o", library], check=True, timeout=120)
    return ctypes.CDLL(str(library))


WAYS = {
    "vector": ([BY_LANE], 64),
    "unoptimised": ([BY_LANE, "-O0"], 64),
    "scalar": (["-DINDEX=blockIdx.x"], 1),
}


@pytest.mark.parametrize(
    ("target", "way", "release"),
    [
        *itertools.product(["gfx90a", "gfx942"], WAYS, ["6.3.3"]),
        *itertools.product(["gfx90a", "gfx942", "gfx950"], ["vector"], ["7.2.4"]),
        *(
            pytest.param("gfx950", way, "7.2.4", marks=pytest.mark.exhaustive)
            for way in ("unoptimised", "scalar")
        ),
    ],
)
def test_expressions_match_the_host(gpu, compile_hip, host, target, way, release):
    options, group = WAYS[way]
    kernels = compile_hip(
        EXPRESSIONS.name, "-ffp-contract=off", "-fwrapv", *options, target=target, release=release
    )
    assert len(kernels) > 100
    inputs_of = functools.cache(lambda kind: [operands(kind, f"{kind}{group}{n}") for n in range(3)])
    wrong = []
    for name, kernel in kernels.items():
        inputs = inputs_of(name.split("_")[0])
        actual, expected = bytearray(len(inputs[0])), ctypes.create_string_buffer(len(inputs[0]))
        getattr(host, name)(*inputs, expected, COUNT)
        outcome = gpu.dispatch(kernel, *inputs, actual, grid=(COUNT,), group=(group,), stack=2048)
        wrong += [f"{name}: {outcome}"] if outcome.kind != "finished" else []
        wrong += itertools.islice(differences(name, inputs, actual, expected.raw), 1)
    assert not wrong, "\n".join(wrong)


def test_division_holds_in_a_kernel_that_flushes_denormals(gpu, compile_hip):
    kernel = compile_hip(EXPRESSIONS.name, BY_LANE, "-fgpu-flush-denormals-to-zero")["f32_divide"]
    rng = random.Random(1)
    a, b = (array("f", [rng.uniform(1, 2) * 2.0 ** rng.randint(-126, -64) for _ in range(512)]) for _ in "ab")
    out = array("f", [0] * 512)
    gpu.run(kernel, a, b, a, out, grid=(512,))
    assert out == array("f", map(operator.truediv, a, b))


@pytest.fixture
def kernels(compile_hip, target):
    return compile_hip("cooperation.cu", target=target)


@pytest.fixture
def values():
    return array("I", random.Random(1).sample(range(1 << 20), 1024))


def test_square_stops_at_its_count(gpu, compile_hip, target):
    values = array("i", range(-500, 500))
    gpu.run(compile_hip("square.cu", target=target)["square"], values, 999, grid=(1024,), group=(256,))
    assert list(values) == [n * n for n in range(-500, 499)] + [499]


def test_each_work_item_of_a_ragged_3d_grid_runs_once(gpu, kernels):
    out = array("I", [0] * (13 * 7 * 9))
    gpu.run(kernels["place"], out, 13, 7, grid=(13, 7, 9), group=(6, 5, 4))
    places = itertools.product(range(9), range(7), range(13))
    assert list(out) == [1 + x % 6 + 100 * (y % 5) + 10000 * (z % 4) for z, y, x in places]


def test_barriers_order_shared_memory(gpu, kernels, values):
    expected = [total for at in range(0, 1024, 256) for total in itertools.accumulate(values[at : at + 256])]
    gpu.run(kernels["prefix_sums"], values, grid=(1024,), group=(256,))
    assert list(values) == expected


def test_shared_atomics_count_every_value(gpu, kernels, values):
    counts = array("I", [0] * 16)
    gpu.run(kernels["histogram"], values, counts, grid=(1024,), group=(128,))
    assert list(counts) == [sum(value % 16 == bucket for value in values) for bucket in range(16)]


def test_atomics_lose_nothing_between_dispatches(gpu, kernels, values):
    integers, real = array("Q", [0, 0, 0]), array("d", [0])
    gpu.run(kernels["totals"], values, integers, real, grid=(1024,), threads=3)
    assert list(integers) == [3 * sum(values) << 8, max(values), functools.reduce(operator.xor, values)]
    assert real[0] == 3 * sum(values)


def test_shuffles_and_ballots_stay_within_a_wave(gpu, kernels, values):
    waves, ballots = [values[:64], values[64:128]], array("Q", [0, 0])
    gpu.run(kernels["exchange"], values, ballots, grid=(128,), group=(128,))
    assert list(values[:128]) == [sum(wave) for wave in waves for _ in wave]
    assert list(ballots) == [sum(value % 2 << lane for lane, value in enumerate(wave)) for wave in waves]


def test_one_flat_store_reaches_global_shared_and_private_memory(gpu, kernels):
    out = array("I", [0] * 128)
    gpu.run(kernels["three_apertures"], out, grid=(128,), group=(128,))
    assert list(out) == [10 ** (item % 3) for item in range(128)]


def test_a_spinning_wave_lets_its_workgroup_run(gpu, kernels):
    flag = array("I", [0, 0])
    gpu.run(kernels["wait_for_last_wave"], flag, grid=(256,), group=(256,))
    assert list(flag) == [7, 7]


def test_a_trap_ends_the_dispatch(gpu, kernels):
    outcome = gpu.dispatch(kernels["give_up"])
    assert (outcome.kind, outcome.detail.split(" at ")[0]) == ("trap", "s_trap (trap 2)")
