"""Matrices in a wave's registers, by the formulas of AMD's manual for the MI300, and their products."""

import math
import re
import struct
from dataclasses import dataclass
from itertools import product

# Each small float's bits of exponent and of fraction, and its bias.
SMALL_FLOATS = {"fp8": (4, 3, 7), "bf8": (5, 2, 15), "fp6": (2, 3, 1), "bf6": (3, 2, 3), "fp4": (2, 1, 1)}
SMALL_FLOATS |= {"amd fp8": (4, 3, 8), "amd bf8": (5, 2, 16)}
PACKINGS = {"f64": "d", "f32": "f", "xf32": "f", "f16": "e", "i32": "i", "i8": "b"}
# Every floating-point format holds these, and a float holds any sum of their products.
EXACT = [0, *(sign * size for sign in (1, -1) for size in (0.5, 1, 1.5, 2, 3, 4, 6))]


def width_of(kind):
    return int(re.search(r"\d+", kind)[0])


def encode(kind, value):
    if kind == "bf16":
        return encode("f32", value) >> 16
    if kind in PACKINGS:
        return int.from_bytes(struct.pack(PACKINGS[kind], value), "little")
    exponent_bits, fraction_bits, bias = SMALL_FLOATS[kind]
    exponent = max(math.frexp(value)[1] - 1 + bias, 0) if value else 0
    fraction = abs(value) / 2.0 ** (max(exponent, 1) - bias) % 1 * 2**fraction_bits
    return ((value < 0) << exponent_bits | exponent) << fraction_bits | int(fraction)


def registers_of(items, width):
    """`items` are by (lane, item). Gives the registers that hold them, each with a word for each lane."""
    lanes = [0] * 64
    for (lane, item), code in items.items():
        lanes[lane] |= code << width * item
    count = math.ceil((max(item for _, item in items) + 1) * width / 32)
    return [[lane >> 32 * register & 0xFFFFFFFF for lane in lanes] for register in range(count)]


@dataclass
class Shape:
    size: int
    depth: int
    blocks: int = 1

    def factor(self, kind, lines):
        """`lines[block][n]` is a row of A, or a column of B."""
        depth, groups = len(lines[0][0]), 64 // (self.size * self.blocks)
        run = depth // groups
        if width_of(kind) >= 8:  # gfx950 deals longer runs out in pieces of 16 bytes
            run = min(run, 128 // width_of(kind))
        items = {}
        for block, line, step in product(range(self.blocks), range(self.size), range(depth)):
            lane = line + self.size * (block + self.blocks * (step // run % groups))
            items[lane, step % run + step // (run * groups) * run] = encode(kind, lines[block][line][step])
        return registers_of(items, width_of(kind))

    def sums(self, kind, rows):
        """`rows[block][n]` is a row of C or D."""
        size, height = self.size, 1 if kind == "f64" else 4
        blocks_an_item = math.ceil(64 / (size * size / height))
        rows_an_item = 64 // blocks_an_item // size
        groups = size // (height * rows_an_item)
        items = {}
        for block, row, column in product(range(self.blocks), range(size), range(size)):
            item = row % height + height * (
                row // (height * rows_an_item) + groups * (block // blocks_an_item)
            )
            # The manual has the blocks outside the rows. That matters only for f64's 4x4x4, where we follow
            # AMD's matrix instruction calculator.
            lane = column + size * (block % blocks_an_item + blocks_an_item * (row // height % rows_an_item))
            items[lane, item] = encode(kind, rows[block][row][column])
        return registers_of(items, width_of(kind))

    def random(self, rng, values, length):
        return [[rng.choices(values, k=length) for _ in range(self.size)] for _ in range(self.blocks)]


def multiply(rows, columns, addends):
    return [
        [
            [
                start + sum(map(math.prod, zip(row, column, strict=True)))
                for column, start in zip(b, starts, strict=True)
            ]
            for row, starts in zip(a, c, strict=True)
        ]
        for a, b, c in zip(rows, columns, addends, strict=True)
    ]
