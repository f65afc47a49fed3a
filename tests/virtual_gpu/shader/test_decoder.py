"""The opcode table and the instruction lengths, against LLVM's disassembler."""

import re
import struct
import subprocess
from dataclasses import replace

import pytest

V0 = 256
# For each encoding: the number of opcodes, and forms of an instruction, of which LLVM accepts at least one.
ENCODINGS = [
    (96, lambda op: [(0x80000000 | op << 23 | source, 1000) for source in (0, 0xFF, 0xFF00)]),
    (29, lambda op: [(0xB0000000 | op << 23, 0)]),
    (256, lambda op: [(0xBE800000 | op << 8 | source, 1000) for source in (0, 0xFF)]),
    (128, lambda op: [(0xBF000000 | op << 16 | source, 1000) for source in (0, 0xFF)]),
    (128, lambda op: [(0xBF800000 | op << 16, 0)]),
    (256, lambda op: [(0xC0000000 | op << 18 | immediate << 17, 0) for immediate in (0, 1)]),
    (62, lambda op: [(op << 25 | source, 0x00060600) for source in (V0, 249, 250, 255)]),
    (256, lambda op: [(0x7E000000 | op << 9 | source, 0x00060600) for source in (0, V0, 249, 250, 255)]),
    (256, lambda op: [(0x7C000000 | op << 17 | source, 0x06060000) for source in (V0, 249)]),
    (256, lambda op: [(0x7C0000FF | op << 17, 1000)]),
    (896, lambda op: [(0xD0000000 | op << 16, sources) for sources in (0, V0, V0 << 18)]),
    (128, lambda op: [(0xD3804000 | op << 16, 0x18000000 | s) for s in (V0, 0x20100, 0x4020100)]),
    (128, lambda op: [(0xD3800000 | op << 16, 0x4020100)]),
    (256, lambda op: [(0xD8000000 | op << 17 | gds << 16, 0) for gds in (0, 1)]),
    (128, lambda op: [(0xDC000000 | op << 18 | segment << 14, 0) for segment in (0, 1, 2)]),
    (128, lambda op: [(0xE0000000 | op << 18, 0)]),
]
CODES = [struct.pack("<II", *form) for n, forms in ENCODINGS for op in range(n) for form in forms(op)]
# With any other source these are malformed, yet LLVM reads a register.
ONLY_FROM_REGISTERS = {"v_swap_b32", "v_accvgpr_mov_b32"}
# LLVM 22 adds a comment to an operand that is not allowed.
INSTRUCTION = r"(\w+?)(?:_e32|_e64|_sdwa|_dpp)? [^/\n]*encoding: \[(.*)\]"
MARKER = struct.pack("<I", 0xBF807777)  # s_nop 0x7777


def disassemble(llvm_mc, codes):
    """The mnemonic and the length of the first instruction that LLVM finds in each piece of code, or None."""
    text = "".join(f"[{' '.join(map(hex, piece))}]\n" for code in codes for piece in (code, MARKER))
    command = [*llvm_mc, "--disassemble", "--show-encoding"]
    done = subprocess.run(command, input=text, text=True, capture_output=True, timeout=60)
    pieces = re.split("s_nop 0x7777.*", done.stdout.replace(".text", ""))[:-1]
    found = (re.match(INSTRUCTION, piece.strip()) for piece in pieces)
    return [first and (first[1], first[2].count("0x")) for first in found]


def decode(gpu, target, codes):
    gpu.image.write_bytes(b"".join(code.ljust(8, b"\0") for code in codes))
    return [line.split("|") for line in gpu.command(target, "decode", gpu.image)]


def spelling(name):
    """LLVM 15 prints some of gfx942's matrix instructions under their older names."""
    return re.sub(r"_(\d+b_)?", "", name) if name.startswith("v_mfma") else name


def test_names_and_lengths_agree_with_llvm(gpu, llvm_mc, target):
    ours = decode(gpu, target, CODES)
    named, confirmed = set(), set()
    for code, (length, name, _), theirs in zip(CODES, ours, disassemble(llvm_mc[target], CODES), strict=True):
        if " opcode " in name or (name in ONLY_FROM_REGISTERS and not code[1] & 1):
            continue
        named.add(name)
        if theirs:
            assert (spelling(name), int(length)) == (spelling(theirs[0]), theirs[1]), code.hex()
            confirmed.add(name)
    assert named == confirmed
    assert len(named) > 900


def test_no_bit_that_llvm_writes_is_refused(gpu, llvm_mc, target):
    def run(option, text):
        command = [*llvm_mc[target], option]
        return subprocess.run(command, input=text, text=True, capture_output=True, timeout=60).stdout

    assembly = run("--disassemble", "".join(f"[{' '.join(map(hex, code))}]\n" for code in CODES))
    encodings = re.findall(r"encoding: \[([0-9a-fx,]+)\]", run("--show-encoding", assembly))
    codes = sorted({bytes(int(byte, 16) for byte in encoding.split(",")) for encoding in encodings})
    assert len(codes) > 2000
    assert [(name, unread) for _, name, unread in decode(gpu, target, codes) if "bit " in unread] == []


@pytest.mark.parametrize(
    ("text", "bits"),
    [
        ("s_load_dword s4, s[0:1], 0", [13, 53, 56, 57]),
        ("s_load_dword s4, s[0:1], s2", [39, 52]),
        ("flat_load_dword v1, v[2:3]", [12, 48]),
        ("buffer_load_dword v1, off, s[4:7], 0", [25, 53, 54]),
        ("v_mov_b32_dpp v1, v0 row_shr:1", [49, 50]),
        ("v_mov_b32_sdwa v1, v0 src0_sel:BYTE_1", [54, 60, 62, 63]),
        ("v_cmp_eq_u32_sdwa vcc, v0, v1 src0_sel:BYTE_1 src1_sel:DWORD", [40, 54]),
        ("v_pk_add_f16 v1, v0, v0", [10, 13, 63]),
        ("v_accvgpr_write_b32 a1, v0", [8, 11, 61]),
    ],
)
def test_a_bit_that_no_handler_reads_is_refused(gpu, assemble, text, bits):
    kernel = assemble(f"s_mov_b64 exec, 0; {text}")
    gpu.run(kernel)
    for bit in bits:
        image = bytearray(kernel.image)
        image[260 + bit // 8] |= 1 << bit % 8
        outcome = gpu.dispatch(replace(kernel, image=bytes(image)))
        assert f"(bit {bit % 32} of word {bit // 32})" in outcome.detail


@pytest.mark.parametrize("text", ["s_mov_b32 s0, ttmp8", "v_mov_b32 v0, ttmp0", "s_movk_i32 ttmp1, 1"])
def test_the_trap_handlers_registers_are_refused(gpu, assemble, text):
    assert "a register of the trap handler" in gpu.dispatch(assemble(text)).detail
