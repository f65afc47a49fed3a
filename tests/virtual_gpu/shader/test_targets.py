"""Where gfx942 differs from gfx90a."""

import math
import struct
from array import array
from dataclasses import replace

import pytest

GFX942 = {"target": "gfx942"}


def bits(value):
    return struct.unpack("<I", struct.pack("<f", value))[0]


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("v_mov_b64 v[0:1], v[2:3]", 0x5_F0000001),
        ("v_mov_b64 v[0:1], -2", 2**64 - 2),
        ("v_mov_b64 v[0:1], 0x80000000", 0x80000000),
        ("v_mov_b64 v[0:1], 1.0", 0x3FF << 52),
        ("v_lshl_add_u64 v[0:1], v[2:3], 3, v[2:3]", 9 * 0x5_F0000001),
        ("v_lshl_add_u64 v[0:1], v[2:3], 0, -2", 0x5_EFFFFFFF),
        ("v_fmamk_f32 v0, v4, 0x3f800800, v5", bits(2**-11 + 2**-24)),
        ("v_fmaak_f32 v0, v4, v4, 0xbf800000", bits(2**-11 + 2**-24)),
    ],
)
def test_result(evaluate, text, result):
    registers = {"v2": 0xF0000001, "v3": 5, "v4": bits(1 + 2**-12), "v5": bits(-1)}
    assert evaluate(text, wide=True, options=GFX942, **registers) == [result] * 64


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("fp8", {0x00: 0, 0x01: 2**-10, 0x08: 2**-7, 0x40: 1, 0x45: 1.625, 0x7F: 240, 0xC8: -2, 0xFF: -240}),
        (
            "bf8",
            {0x00: 0, 0x01: 2**-17, 0x04: 2**-15, 0x40: 1, 0x43: 1.75, 0x7F: 57344, 0xC4: -2, 0xFC: -32768},
        ),
    ],
)
def test_eight_bit_floats_convert_both_ways(evaluate, name, values):
    codes, floats = list(values) * 8, [bits(value) for value in values.values()] * 8
    high = [code << 24 | 0x40_0000 for code in codes]
    assert evaluate(f"v_cvt_f32_{name}_sdwa v0, v2 src0_sel:BYTE_3", options=GFX942, v2=high) == floats
    pairs = evaluate(f"v_cvt_pk_f32_{name}_sdwa v[0:1], v2 src0_sel:WORD_1", True, GFX942, v2=high)
    assert pairs == [value << 32 | bits(1) for value in floats]
    packed = evaluate(f"v_cvt_pk_{name}_f32 v0, 1.0, v2 op_sel:[0,0,1]", options=GFX942, v0=7, v2=floats)
    assert packed == [word | 7 for word in high]


def test_fp8_rounds_to_even_and_overflows_to_nan(evaluate):
    values = {
        1.0625: 0x40,
        1.1875: 0x42,
        1.99: 0x48,
        247: 0x7F,
        248: 0x80,
        math.inf: 0x80,
        -1e-9: 0,
        2**-11: 0,
    }
    floats = [bits(value) for value in values] * 8
    assert evaluate("v_cvt_pk_fp8_f32 v0, v2, 0", options=GFX942, v2=floats) == list(values.values()) * 8
    assert evaluate("v_cvt_f32_fp8 v0, v2", options=GFX942, v2=0x80)[0] == bits(math.nan)


@pytest.mark.parametrize(
    ("kind", "old", "data", "new"),
    [("f16", 0x3C00_4000, 0x3C00_BC00, 0x4000_3C00), ("bf16", 0x3F81_3F80, 0x3B80_3B80, 0x3F82_3F80)],
)
def test_packed_atomics_return_the_old_value_under_sc0(evaluate, kind, old, data, new):
    add, load = (
        f"global_atomic_pk_add_{kind} v0, v63, v3, s[100:101]",
        "global_load_dword v1, v63, s[100:101]",
    )
    for text in (
        f"{add} sc0 sc1 nt; buffer_wbl2 sc1; buffer_inv sc0 sc1; {load} sc0 sc1",
        f"ds_write_b32 v63, v2; ds_pk_add_rtn_{kind} v0, v63, v3; ds_read_b32 v1, v63",
    ):
        assert evaluate(text, True, GFX942 | {"lds": 256}, v2=old, v3=data) == [new << 32 | old] * 64


def test_an_atomic_without_sc0_returns_nothing(evaluate):
    text = "global_atomic_add v63, v2, s[100:101] sc1 nt"
    assert evaluate(text, options=GFX942, v2=100) == list(range(64))


@pytest.mark.parametrize("address", ["off, off offset:12", "v4, off offset:8", "off, s8 offset:4", "v4, s8"])
def test_scratch_needs_no_setting_up_and_adds_any_of_its_registers(evaluate, address):
    text = f"s_mov_b32 s8, 8; scratch_store_dword off, v0, off offset:12; scratch_load_dword v0, {address}"
    assert evaluate(text, options=GFX942 | {"scratch": 16}, v4=4, v0=list(range(9, 73))) == list(range(9, 73))


@pytest.mark.parametrize(
    ("text", "built_for", "run_on", "detail"),
    [
        ("v_mov_b64 v[0:1], 0", "gfx942", "gfx90a", "VOP1 opcode 56"),
        ("v_lshl_add_u64 v[0:1], 0, 0, 0", "gfx942", "gfx90a", "VOP3 opcode 520"),
        ("flat_atomic_add_f32 v[0:1], v0", "gfx942", "gfx90a", "FLAT opcode 77"),
        (
            "scratch_load_dword v0, v0, s0",
            "gfx942",
            "gfx90a",
            "scratch_load_dword (a transfer straight to LDS)",
        ),
        ("v_mac_f32 v0, v0, v0", "gfx90a", "gfx942", "VOP2 opcode 22"),
        ("buffer_wbinvl1_vol", "gfx90a", "gfx942", "MUBUF opcode 63"),
    ],
)
def test_one_target_does_not_run_what_only_the_other_has(gpu, assemble, text, built_for, run_on, detail):
    outcome = gpu.dispatch(replace(assemble(text, target=built_for), target=run_on))
    assert (outcome.kind, outcome.detail.split(" at ")[0]) == ("unimplemented", detail)


def test_gfx942_refuses_a_kernel_that_sets_up_its_own_scratch(gpu, assemble):
    assert "its own scratch" in gpu.dispatch(replace(assemble("", scratch=16), target="gfx942")).detail


def test_preloaded_arguments_follow_the_other_registers_and_skip_the_prologue(gpu, assemble, target):
    report = (
        "v_mov_b32 v2, s4; v_mov_b32 v3, s5; v_lshlrev_b32 v1, 3, v3; global_store_dwordx2 v1, v[2:3], s[2:3]"
    )
    kernel = assemble(f"s_trap 2; .p2align 8; {report}", preload=range(2, 5), target=target)
    out = array("I", [0] * 4)
    gpu.run(kernel, 0, out, 77, grid=(128,))
    assert list(out) == [77, 0, 77, 1]
