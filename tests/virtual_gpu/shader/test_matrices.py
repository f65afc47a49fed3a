"""The matrix instructions, against products worked out in Python."""

import math
import random
import re
import struct
import subprocess
from array import array
from dataclasses import dataclass, field
from itertools import chain, combinations, product

import pytest

from tests.virtual_gpu.shader.matrices import EXACT, Shape, encode, multiply, registers_of

# The first register of each operand. A test fills 4 to 55 of both banks.
A, B, EXTRA, C = 4, 12, 20, 24
FILLED = range(4, 56)
CHOSEN = ["fp8", "bf8", "fp6", "bf6", "fp4"]


@dataclass
class Trial:
    text: str
    given: dict  # by the first register's name, a list of registers
    expected: list = field(default_factory=list)
    result: str = f"v{C}"


@pytest.fixture(scope="module")
def run(gpu, assemble):
    """Runs each trial's text on registers of its own, and gives each one's result."""

    def run(target, *trials, **options):
        names = [f"{bank}{number}" for bank in "va" for number in FILLED]
        quads = [(f"{name[0]}[{name[1:]}:{int(name[1:]) + 3}]", 4 * at) for at, name in enumerate(names)][::4]
        load = ";".join(f"global_load_dwordx4 {quad}, v0, s[4:5] offset:{at}" for quad, at in quads)
        store = ";".join(f"global_store_dwordx4 v0, {quad}, s[4:5] offset:{at}" for quad, at in quads)
        lines = [f"s_load_dwordx2 s[4:5], s[0:1], 0; v_mul_u32_u24 v0, {4 * len(names)}, v0"]
        data = array("I")
        for trial in trials:
            registers = [[0x7FC0_7E7F] * 64] * len(names)
            for name, values in trial.given.items():
                registers[names.index(name) : names.index(name) + len(values)] = values
            data.extend(chain(*zip(*registers, strict=True)))
            lines += [load, trial.text, "s_mov_b64 exec, -1", store, f"v_add_u32 v0, {256 * len(names)}, v0"]
        gpu.run(assemble(";".join(lines), target=target, **options), data)
        starts = (64 * len(names) * at + names.index(trial.result) for at, trial in enumerate(trials))
        return [
            [list(data[start + register :: len(names)][:64]) for register in range(len(trial.expected))]
            for start, trial in zip(starts, trials, strict=True)
        ]

    return run


@pytest.fixture(scope="module")
def check(run):
    def check(target, trials, **options):
        results = zip(trials, run(target, *trials, **options), strict=True)
        assert [trial.text for trial, result in results if not result or result != trial.expected] == []

    return check


def span(first, registers, bank="v"):
    return f"{bank}[{first}:{first + len(registers) - 1}]"


def parse(name, target, blocks=1):
    """The shape, and the types of A, B and the sums."""
    sums, size, depth, rest = re.fullmatch(r"v_\w+?_(\w\d\d)_(\d+)x\d+x(\d+)(.*)", name).groups()
    kinds = re.findall(r"x?f32|f64|b?f16|i8|fp8|bf8", rest) or ["fp8"]
    kinds = [f"amd {kind}" if kind in ("fp8", "bf8") and target == "gfx942" else kind for kind in kinds]
    return Shape(int(size), int(depth), blocks), kinds[0], kinds[-1], sums


def values_of(kind):
    return {"i8": range(-128, 128), "i32": range(-(2**30), 2**30)}.get(kind, EXACT)


def dense(name, target, blocks=1, modifiers="", kinds=None, change=lambda *matrices: matrices):
    """`change` does to A, B and C what the modifiers should."""
    shape, first, second, sums = parse(name, target, blocks)
    first, second = kinds or (first, second)
    rng = random.Random(name + modifiers)
    rows, columns = (shape.random(rng, values_of(kind), shape.depth) for kind in (first, second))
    addends = shape.random(
        rng, [value for value in EXACT if value] if sums != "i32" else values_of(sums), shape.size
    )
    a, b, c = shape.factor(first, rows), shape.factor(second, columns), shape.sums(sums, addends)
    text = f"{name} {span(C, c)}, {span(A, a)}, {span(B, b)}, {span(C, c)} {modifiers}"
    expected = shape.sums(sums, multiply(*change(rows, columns, addends)))
    return Trial(text, {f"v{A}": a, f"v{B}": b, f"v{C}": c}, expected)


def sparse(name, target, modifiers="", index_set=0):
    shape, first, second, sums = parse(name, target)
    rng = random.Random(name + modifiers)
    stored = shape.random(rng, values_of(first), shape.depth // 2)
    columns = shape.random(rng, values_of(second), shape.depth)
    addends = shape.random(rng, values_of(sums), shape.size)
    rows, indices = [[0] * shape.depth for _ in range(shape.size)], {}
    per_lane = shape.size * shape.depth // 2 // 64
    for row, pair in product(range(shape.size), range(shape.depth // 4)):
        for step, place in enumerate(rng.choice(list(combinations(range(4), 2))), 2 * pair):
            rows[row][4 * pair + place] = stored[0][row][step]
            indices[row + step // per_lane * shape.size, index_set * per_lane + step % per_lane] = place
    a, b, c = shape.factor(first, stored), shape.factor(second, columns), shape.sums(sums, addends)
    given = {f"v{A}": a, f"v{B}": b, f"v{EXTRA}": registers_of(indices, 2), f"v{C}": c}
    text = f"{name} {span(C, c)}, {span(A, a)}, {span(B, b)}, v{EXTRA} {modifiers}"
    return Trial(text, given, shape.sums(sums, multiply([rows], columns, addends)))


def test_every_product_that_llvm_knows_is_right(check, llvm_mc, target):
    codes = (struct.pack("<II", 0xD3800000 | opcode << 16, 0x4020100) for opcode in range(128))
    text = "".join(f"[{' '.join(map(hex, code))}]\n" for code in codes)
    # LLVM 15 cannot disassemble most of the sparse ones.
    newest = [f"-mcpu={target}" if word == "-mcpu=gfx950" else word for word in llvm_mc["gfx950"]]
    done = subprocess.run([*newest, "--disassemble"], input=text, text=True, capture_output=True)
    trials = []
    for name, last in re.findall(r"(v_s?mfmac?_[fi]\w+) v\[0:(\d+)\]", done.stdout):
        shape, *_, sums = parse(name, target)
        blocks = 64 * (int(last) + 1) // (2 if sums == "f64" else 1) // shape.size**2
        trials.append(sparse(name, target) if "smfmac" in name else dense(name, target, blocks))
    assert len(trials) == {"gfx90a": 27, "gfx942": 46, "gfx950": 66}[target]
    check(target, trials)


def test_blocks_of_a_and_b_are_broadcast(check, target):
    def broadcast(a_blocks, b_blocks):
        return lambda a, b, c: ([a[block] for block in a_blocks], [b[block] for block in b_blocks], c)

    usual = [0, 1, 2, 3]
    patterns = [[0, 1, 0, 1], [2, 3, 2, 3], [1, 2, 3, 0], *([block] * 4 for block in usual)]
    changes = {f"blgp:{number}": broadcast(usual, blocks) for number, blocks in enumerate(patterns, 1)}
    changes |= {f"cbsz:2 abid:{block}": broadcast([block] * 4, usual) for block in usual}
    trials = [
        dense("v_mfma_f32_16x16x4f16", target, 4, text, change=change) for text, change in changes.items()
    ]
    trials.append(
        dense("v_mfma_i32_4x4x4i8", target, 16, "cbsz:4 abid:11", change=broadcast([11] * 16, range(16)))
    )
    check(target, trials)


def test_each_operand_may_be_in_the_accumulation_registers_and_exec_is_ignored(check, target):
    trials = []
    for a, b, c in product("va", repeat=3):
        trial = dense("v_mfma_f32_16x16x4f32", target)
        text = f"s_mov_b64 exec, 1; v_mfma_f32_16x16x4f32 {c}[40:43], {a}{A}, {b}{B}, {c}[{C}:{C + 3}]"
        given = dict(zip((f"{a}{A}", f"{b}{B}", f"{c}{C}"), trial.given.values(), strict=True))
        trials.append(Trial(text, given, trial.expected, f"{c}40"))
    check(target, trials)


@pytest.mark.parametrize(
    ("name", "blocks", "constant"),
    [("v_mfma_f32_4x4x1f32", 16, -2.0), ("v_mfma_i32_4x4x4i8", 16, -3), ("v_mfma_f64_16x16x4f64", 1, 0.5)],
)
def test_c_may_be_a_constant(check, name, blocks, constant):
    def filled(a, b, c):
        return a, b, [[[constant] * len(row) for row in block] for block in c]

    trial = dense(name, "gfx90a", blocks, change=filled)
    trial.text = f"{trial.text.rpartition(',')[0]}, {constant}"
    check("gfx90a", [trial])


def test_doubles_can_be_negated(check):
    def negated(signs):
        return lambda *matrices: [
            [[[-value if sign else value for value in line] for line in block] for block in matrix]
            for matrix, sign in zip(matrices, signs, strict=True)
        ]

    name, choices = "v_mfma_f64_16x16x4_f64", ([1, 0, 0], [0, 1, 0], [0, 0, 1])
    check("gfx942", [dense(name, "gfx942", 1, f"neg:{signs}", change=negated(signs)) for signs in choices])


def test_abid_chooses_a_sparse_matrixs_indices_unless_cbsz_is_set(check):
    choices = [
        ("16x16x32_f16", "abid:3", 3),
        ("32x32x32_fp8_bf8", "abid:1", 1),
        ("16x16x32_f16", "cbsz:1 abid:2", 0),
    ]
    check("gfx942", [sparse(f"v_smfmac_f32_{name}", "gfx942", *choice) for name, *choice in choices])


def test_each_factor_has_the_format_that_is_chosen_for_it(check):
    trials = []
    for first, shape in product(range(5), ("16x16x128", "32x32x64")):
        second = (first + 2) % 5
        kinds = CHOSEN[first], CHOSEN[second]
        trials.append(dense(f"v_mfma_f32_{shape}_f8f6f4", "gfx950", 1, f"cbsz:{first} blgp:{second}", kinds))
    check("gfx950", trials)


@pytest.mark.parametrize(("shape", "size"), [("16x16x128", 16), ("32x32x64", 32)])
def test_each_run_of_32_has_a_scale(check, shape, size):
    rng = random.Random(size)
    # A's scaled elements are too large for a float, and B's are too small.
    exponents = [[base + rng.randrange(3) for _ in range(64)] for base in (125, -127)]

    def scaled(a, b, c):
        def scale(lines, by_lane):
            return [
                [value * 2.0 ** by_lane[number + step // 32 * size] for step, value in enumerate(line)]
                for number, line in enumerate(lines)
            ]

        return [scale(a[0], exponents[0])], [scale(b[0], exponents[1])], c

    modifiers = f", v{EXTRA}, v{EXTRA + 1} op_sel:[1,0,0] op_sel_hi:[0,1,0] blgp:4"
    trial = dense(f"v_mfma_scale_f32_{shape}_f8f6f4", "gfx950", 1, modifiers, ("fp8", "fp4"), scaled)
    trial.given[f"v{EXTRA}"] = [
        [exponent + 127 << 8 * byte | 0xFF for exponent in by_lane]
        for byte, by_lane in enumerate(exponents, 1)
    ]
    check("gfx950", [trial])


@pytest.mark.parametrize(
    ("target", "name", "a", "b", "c", "expected"),
    [
        ("gfx90a", "4x4x1f32", 0x3F800800, 0x3F800800, -1, 2**-11 + 2**-24),
        ("gfx90a", "4x4x1f32", 1, 0x4B000000, 0, 2**-126),
        ("gfx90a", "4x4x4f16", 1, 0x3C00, 0, 0),
        ("gfx90a", "4x4x4bf16_1k", 0x0080, 0x3F00, 0, 0),
        ("gfx942", "4x4x4_16b_f16", 0x8001, 0x3C00, 0, -(2**-24)),
        ("gfx942", "4x4x4_16b_f16", 0xFC00, 0x3C00, 0, -math.inf),
        ("gfx942", "4x4x4_16b_bf16", 0x0080, 0x3F00, 0, 2**-127),
        ("gfx942", "16x16x8_xf32", 0x3F803FFF, 0x3F800000, 0, 4 * (1 + 2**-10)),
        ("gfx942", "16x16x32_fp8_bf8", 0x7F, 0x7F, 0, 4 * 240 * 57344),
        ("gfx950", "16x16x32_fp8_bf8", 0x7E, 0x01, 0, 4 * 448 * 2**-16),
    ],
)
def test_rounding_denormals_and_the_ends_of_the_ranges(check, target, name, a, b, c, expected):
    """Only the first element of each lane is set, so a product of 16 by 16 sums four terms."""
    factors = f"v{A}, v{B}" if name == "4x4x1f32" else f"v[{A}:{A + 1}], v[{B}:{B + 1}]"
    given = {f"v{A}": [[a] * 64, [0] * 64], f"v{B}": [[b] * 64, [0] * 64]}
    text = f"v_mfma_f32_{name} v[{C}:{C + 3}], {factors}, {float(c)}"
    check(target, [Trial(text, given, [[encode("f32", expected)] * 64] * 4)])


def test_f32_factors_follow_the_denormal_mode(check):
    given = {f"v{A}": [[1] * 64], f"v{B}": [[0x4B000000] * 64]}
    trial = Trial(f"v_mfma_f32_4x4x1f32 v[{C}:{C + 3}], v{A}, v{B}, 0", given, [[0] * 64] * 4)
    check("gfx90a", [trial], denormals=False)


@pytest.mark.parametrize(
    ("target", "text", "detail"),
    [
        ("gfx90a", "v_mfma_f32_4x4x1f32 v[0:3], v0, v0, 0 cbsz:1", "this cbsz, abid or blgp"),
        ("gfx90a", "v_mfma_f32_4x4x1f32 v[0:3], v0, v0, 0 abid:1", "this cbsz, abid or blgp"),
        ("gfx90a", "v_mfma_f64_4x4x4f64 v[0:1], v[0:1], v[0:1], 0 blgp:1", "this cbsz, abid or blgp"),
        ("gfx942", "v_smfmac_i32_16x16x64_i8 v[0:3], v[0:1], v[0:3], v0 abid:2", "this cbsz, abid or blgp"),
        ("gfx90a", "v_mfma_f32_4x4x1f32 a[62:65], v0, v0, 0", "the kernel does not declare"),
        ("gfx90a", ".long 0xd3c20000, 0x04020000", "a source that is not a vector register"),
        ("gfx950", ".long 0xd3ad0500, 0x04020100", "this cbsz, abid or blgp"),
        ("gfx950", "s_nop 0; s_nop 0; .long 0xd3ad0800, 0x04020100", "scales that were not loaded"),
        ("gfx950", ".long 0xd3ac0000, 0x20000, 0xd3ad0800, 0x04020100", "scales that were not loaded"),
        (
            "gfx90a",
            "s_setreg_imm32_b32 hwreg(1, 23, 1), 1; v_mfma_f32_4x4x1f32 v[0:3], v0, v0, 0",
            "FP16_OVFL",
        ),
    ],
)
def test_what_has_no_known_meaning_is_refused(gpu, assemble, target, text, detail):
    outcome = gpu.dispatch(assemble(text, target=target))
    assert (outcome.kind, detail in outcome.detail) == ("unimplemented", True), outcome
