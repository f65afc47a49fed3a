"""Vector instructions and their modifiers, where compiled kernels do not reach every corner."""

import math
import struct

import pytest

LANES = list(range(64))
KEPT = 0xAAAAAAAA


def f32(value):
    return struct.unpack("<I", struct.pack("<f", value))[0]


def f16(low, high=0.0):
    return struct.unpack("<I", struct.pack("<ee", low, high))[0]


@pytest.mark.parametrize(
    ("text", "sources", "result"),
    [
        ("v_sub_u32_e64 v0, v1, v2 clamp", [1, 2], 0),
        ("v_add_i32 v0, v1, v2 clamp", [-(2**31), -1], 0x80000000),
        ("v_add_u16_e64 v0, v1, v2 clamp", [0xFFFE, 3], 0xFFFF),
        ("v_mul_hi_i32_i24 v0, v1, v2", [0x800000, 0x400000], 0xFFFFE000),
        ("v_bfe_i32 v0, v1, 28, 8", [0x80000000], 0xFFFFFFF8),
        ("v_alignbyte_b32 v0, v1, v2, 1", [0x11223344, 0x55667788], 0x44556677),
        ("v_perm_b32 v0, v1, v2, v3", [0x81223344, 0x55667788, 0x0B0C0D05], 0xFF00FF33),
        ("v_sad_u8 v0, v1, v2, 1", [0x0A01FF00, 0x010A0001], 275),
        ("v_dot4_i32_i8 v0, v1, v2, 5", [0xFF020304, 0x02020202], 21),
        ("v_med3_i32 v0, v1, v2, v3", [5, -7, 2], 2),
        ("v_ffbh_i32 v0, v1", [-1], 0xFFFFFFFF),
        ("v_add_u16 v0, v1, v2", [0x1FFFF, 2], 1),
        ("v_mad_u16 v0, v1, v2, 1 op_sel:[1,0,0,1]", [0x30000, 4], 0xDAAAA),
        ("v_pk_sub_i16 v0, v1, v2 op_sel:[1,0] op_sel_hi:[0,1] clamp", [0x80000009, 0x20001], 0x78000),
        ("v_add_u32_sdwa v0, sext(v1), v2 src0_sel:BYTE_1 src1_sel:WORD_1", [0xFF00, 0x50000], 4),
        ("v_mov_b32_sdwa v0, v1 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE", [0x123], 0xAA23AAAA),
        ("v_mov_b32_sdwa v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT", [0x80], 0xFFFF8000),
        ("v_cmp_eq_u32_sdwa s[8:9], v1, 3 src0_sel:BYTE_3; v_cndmask_b32 v0, 1, 2, s[8:9]", [3 << 24], 2),
        ("v_cndmask_b32_e64 v0, -|v1|, v1, s[8:9]", [1], 0x80000001),
        ("v_add_f32_e64 v0, -|v1|, 0.5", [f32(2)], f32(-1.5)),
        ("v_add_f32_e64 v0, v1, v1 clamp", [f32(math.nan)], 0),
        ("v_add_f32_e64 v0, v1, v1 mul:2", [f32(1)], f32(2)),
        ("v_min_f32 v0, v1, v2", [0, f32(-0.0)], f32(-0.0)),
        ("v_med3_f32 v0, v1, v2, v3", [f32(3), f32(math.nan), f32(2)], f32(2)),
        ("v_madmk_f32 v0, v1, 0x41200000, v2", [f32(2), f32(3)], f32(23)),
        ("v_madak_f32 v0, v1, v2, 0x41200000", [f32(2), f32(3)], f32(16)),
        ("v_mad_f32 v0, v1, v1, v2", [f32(1 + 2**-12), f32(-1)], f32(2**-11)),
        ("v_fma_f32 v0, v1, v1, v2", [f32(1 + 2**-12), f32(-1)], f32(2**-11 + 2**-24)),
        ("v_fract_f32 v0, v1", [f32(-1e-20)], 0x3F7FFFFF),
        ("v_sin_f32 v0, v1", [f32(2.75)], f32(-1)),
        ("v_cos_f32 v0, v1", [f32(0.5)], f32(-1)),
        ("v_rcp_f32 v0, v1", [0x007FFFFF], f32(math.inf)),
        ("v_cvt_i32_f32 v0, v1", [f32(-1e20)], 0x80000000),
        ("v_cvt_u32_f32 v0, v1", [f32(math.nan)], 0),
        ("v_cvt_pkrtz_f16_f32 v0, v1, v2", [f32(1e9), f32(1.9999)], 0x3FFF7BFF),
        ("v_add_f16 v0, 1.0, v1", [f16(2, 7)], f16(3)),
        (
            "v_pk_fma_f16 v0, v1, v2, 1.0 op_sel_hi:[1,1,0] neg_hi:[1,0,0]",
            [f16(2, 3), f16(4, 5)],
            f16(9, -14),
        ),
        ("v_fma_mix_f32 v0, |v1|, v2, 1.0 op_sel:[1,0,0] op_sel_hi:[1,0,0]", [f16(2, -3), f32(4)], f32(13)),
        ("v_fma_mixhi_f16 v0, v1, v1, v1", [f32(2)], f16(0, 6) | 0xAAAA),
        ("v_dot2_f32_f16 v0, v1, v2, 0.5", [f16(2, 3), f16(4, 5)], f32(23.5)),
        ("v_pk_mov_b32 v[0:1], v[2:3], v[2:3] op_sel:[1,0]", [1, 2, 3], 3),
        ("v_pk_mov_b32 v[0:1], v[0:1], v[0:1] op_sel:[1,0]; v_mov_b32 v0, v1", [1], KEPT),
        ("v_accvgpr_write_b32 a1, v1; v_accvgpr_mov_b32 a2, a1; v_accvgpr_read_b32 v0, a2", [8, 9], 8),
        ("v_swap_b32 v0, v1; v_sub_u32 v0, v1, v0", [0xA], 0xAAAAAAA0),
        ("s_set_gpr_idx_on 2, gpr_idx(SRC0); v_mov_b32 v0, v1; s_set_gpr_idx_off", [1, 2, 3], 3),
    ],
)
def test_result(evaluate, text, sources, result):
    registers = {f"v{number}": value for number, value in enumerate([KEPT, *sources])}
    assert evaluate(text, **registers) == [result] * 64


def test_an_instruction_that_runs_again_sees_its_scalar_operands_change(evaluate):
    # s8 is 2, 2, 1, 1, 0, 0 in turn, both as a number and as a mask of carries.
    text = (
        "s_mov_b32 s10, 5; s_mov_b32 s9, 0; again: s_lshr_b32 s8, s10, 1; v_add_u32 v0, s8, v0;"
        "v_addc_co_u32 v0, s[12:13], v0, 0, s[8:9]; s_sub_u32 s10, s10, 1; s_cbranch_scc0 again"
    )
    assert evaluate(text, v0=0) == [8, 8] + [6] * 62


def test_a_kernel_may_ask_for_denormals_to_be_flushed(evaluate):
    text, values = "v_mul_f32 v0, 0.5, v1", [0x00800000, 0x80000002] * 32
    assert evaluate(text, v1=values)[:2] == [0x00400000, 0x80000001]
    assert evaluate(text, v1=values, options={"denormals": False})[:2] == [0, 0x80000000]


def test_omod_applies_outside_ieee_mode(evaluate):
    options = {"denormals": False, "ieee": False}
    assert evaluate("v_add_f32_e64 v0, v1, v1 div:2", v1=f32(3), options=options)[0] == f32(3)


def test_inactive_lanes_keep_their_values_and_clear_their_flags(evaluate):
    text = "s_mov_b64 exec, 5; v_add_co_u32 v0, vcc, -1, v2; s_mov_b64 exec, -1; v_mov_b32 v1, vcc_lo"
    assert evaluate(text, wide=True, v2=9) == [5 << 32 | (8 if lane in (0, 2) else lane) for lane in LANES]


def test_cmpx_narrows_the_active_lanes(evaluate):
    assert evaluate("v_cmpx_lt_u32 vcc, 60, v0; v_mov_b32 v0, 0") == [*range(61), 0, 0, 0]


def test_lanes_are_read_and_counted(evaluate):
    assert evaluate("v_readlane_b32 s8, v0, 37; v_mov_b32 v0, s8") == [37] * 64
    assert evaluate("s_mov_b64 exec, 48; v_readfirstlane_b32 s8, v0; v_mov_b32 v0, s8")[3:7] == [3, 4, 4, 6]
    assert (
        evaluate("v_mbcnt_lo_u32_b32 v1, 5, 0; v_mbcnt_hi_u32_b32 v0, 1, v1")
        == [0, 1, 1] + [2] * 30 + [3] * 31
    )


@pytest.mark.parametrize(
    ("control", "source_of"),
    [
        ("quad_perm:[3,2,1,0]", lambda n: n ^ 3),
        ("row_shl:2", lambda n: n + 2 if n % 16 < 14 else KEPT),
        ("row_shr:1 bound_ctrl:0", lambda n: n - 1 if n % 16 else 0),
        ("row_ror:4", lambda n: n - 4 if n % 16 >= 4 else n + 12),
        ("wave_shr:1", lambda n: n - 1 if n else KEPT),
        ("wave_rol:1", lambda n: (n + 1) % 64),
        ("row_half_mirror", lambda n: n // 8 * 8 + 7 - n % 8),
        ("row_bcast:15 row_mask:0xa", lambda n: {1: 15, 3: 47}.get(n // 16, KEPT)),
        ("row_bcast:31 row_mask:0xc", lambda n: 31 if n >= 32 else KEPT),
        ("row_newbcast:3 bank_mask:0x1", lambda n: n // 16 * 16 + 3 if n % 16 < 4 else KEPT),
    ],
)
def test_dpp_moves_values_between_lanes(evaluate, control, source_of):
    assert evaluate(f"v_mov_b32_dpp v0, v1 {control}", v0=KEPT, v1=LANES) == list(map(source_of, LANES))


@pytest.mark.parametrize(
    ("text", "source_of"),
    [
        ("ds_swizzle_b32 v0, v0 offset:swizzle(SWAP,4)", lambda n: n ^ 4),
        ("ds_swizzle_b32 v0, v0 offset:swizzle(QUAD_PERM,1,1,1,1)", lambda n: n // 4 * 4 + 1),
        ("ds_bpermute_b32 v0, v63, v0 offset:8", lambda n: (n + 2) % 64),
        ("ds_permute_b32 v0, v63, v0 offset:8", lambda n: (n - 2) % 64),
    ],
)
def test_the_crossbar_moves_values_between_lanes(evaluate, text, source_of):
    assert evaluate(text) == list(map(source_of, LANES))
