"""An export reads as if a person wrote it, and still means what its case does."""

import random
import re

import pytest

from hip_regress import KiB, MiB, expect, require, rounds, under_test
from hip_regress._calls.program import Operator
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._export import cpp_steps, export_source

CATALOGUE = Catalogue()
VALUES = {"one": 1, "size": 8 * KiB, "distance": -5}  # an int, a size_t and a difference of pointers


def test_a_repeated_expression_has_the_cases_name():
    steps = cpp_steps(CATALOGUE.get("VMM-011"))
    assert "  char* last = (char*)pointer + 8 * TiB - granule;\n  CHECK(hipMemMap(last, " in steps
    assert "= (32 * KiB + granule - 1) / granule * granule;" in cpp_steps(CATALOGUE.get("VMM-026"))


def test_a_name_is_not_used_outside_its_block(exported, toolchain):
    def case(producer, consumer):
        size = producer.hipGetDeviceCount() * MiB + 4 * KiB
        for _ in rounds(2):
            producer.hipMalloc(size)
        producer.hipMalloc(size)
        consumer.hipMalloc(size)

    source = exported(case)
    assert len(re.findall(r"const size_t size\w* = ", source)) == 3
    toolchain.check("scopes", source)


def test_steps_that_repeat_are_a_loop_unless_a_later_step_needs_them(exported):
    def case(worker):
        for _ in range(4):
            worker.hipFree(worker.hipMalloc(MiB))
        for buffer in [worker.hipMalloc(2 * MiB) for _ in range(4)]:
            worker.hipFree(buffer)

    source = exported(case)
    assert re.findall(r"round < \d+|hipMalloc|hipFree", source) == [
        *["round < 4", "hipMalloc", "hipFree"],
        *["hipMalloc"] * 4,
        *["hipFree"] * 4,
    ]


@pytest.mark.parametrize("id", ["IPC-001", "IPC-004", "POOL-043"])
def test_turns_are_counted_from_one(id):
    source = export_source(CATALOGUE.get(id))
    turns = sorted(map(int, re.findall(r"// turn (\d+)", source)))
    assert turns == list(range(1, len(turns) + 1)) and len(turns) > 2


def wrong_byte(worker):
    buffer = worker.hipMalloc(MiB)
    worker.write(buffer + 8, 8, 0)
    for extra in range(29):
        worker.hipMalloc(KiB + extra)
    with under_test():
        worker.expect_bytes(buffer + 8, 8, 0xFF)


def leak(worker, vram):
    for extra in range(14):
        worker.hipMalloc(KiB + extra)
    with under_test(), vram.returns(64 * MiB):
        worker.hipMalloc(200 * MiB)


@pytest.mark.parametrize(
    ("case", "line"),
    [
        (wrong_byte, "FAIL (wrong): bytes: got 0x00 at offset 0, expected 0xff\n"),
        (leak, "FAIL (leak): 200 MiB of VRAM is still held\n"),
    ],
)
def test_a_check_that_is_written_out_still_fails(toolchain, exported, case, line):
    source = exported(case)
    assert "expect_" not in source and source.count("\n") < 80
    done = toolchain.run(toolchain.build(f"written_out_{case.__name__}", source))
    assert (done.returncode, done.stdout) == (1, line), done.stderr


def tree_of(chance, depth):
    """An expression and its value, which stays within 64 bits."""
    if not depth or chance.random() < 0.15:
        leaf = chance.choice([*VALUES, *VALUES, 1, 3, -7, 2 * KiB, (1 << 31) + 1])
        return leaf, VALUES.get(leaf, leaf)
    while True:
        (left, first), (right, second) = tree_of(chance, depth - 1), tree_of(chance, depth - 1)
        sign = chance.choice([sign for sign in Operator if not sign.compares] + [Operator.SUB] * 3)
        is_shift, is_division = sign.value in ("<<", ">>"), sign.value in ("//", "%")
        if (is_shift and not 0 <= second < 20) or (is_division and not second):
            continue
        if abs(value := sign.function(first, second)) < 1 << 60:
            return (left, sign.function, right), value


def test_arithmetic_is_pythons(toolchain, exported):
    chance = random.Random(1)
    trees = [tree_of(chance, 3) for _ in range(150)]

    def computed(tree, leaves):
        if isinstance(tree, tuple):
            return tree[1](computed(tree[0], leaves), computed(tree[2], leaves))
        return leaves.get(tree, tree)

    def case(worker):
        base, size = worker.hipMemGetAddressRange(worker.hipMalloc(8 * KiB))
        leaves = {"one": worker.hipGetDeviceCount(), "size": size, "distance": base - (base + 5)}
        for at, (tree, value) in enumerate(trees):
            got = computed(tree, leaves)
            expect(f"tree {at}", got, equals=value)
            expect(f"order {at}", got < size, equals=value < 8 * KiB)
            expect(f"offset {at}", base + got - base, equals=value)
            require(got > -3 if value > -3 else got <= -3, f"tree {at}")

    warnings = ("type-limits", "shift-negative-value", "tautological-compare")
    pragmas = "".join(f'#pragma GCC diagnostic ignored "-W{warning}"\n' for warning in warnings)
    done = toolchain.run(toolchain.build("arithmetic", pragmas + exported(case)))
    assert done.stdout.startswith("PASS"), done.stdout + done.stderr
