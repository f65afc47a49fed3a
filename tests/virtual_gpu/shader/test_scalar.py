"""Scalar instructions and control flow, where compiled kernels do not reach every corner."""

import pytest


@pytest.mark.parametrize(
    ("text", "result", "scc"),
    [
        ("s_add_u32 s8, -1, 2", 1, 1),
        ("s_add_i32 s8, -1, 2", 1, 0),
        ("s_add_i32 s8, 0x7fffffff, 1", 0x80000000, 1),
        ("s_sub_i32 s8, 0x80000000, 1", 0x7FFFFFFF, 1),
        ("s_sub_u32 s8, 0, 1; s_subb_u32 s9, 5, 5", 2**64 - 1, 1),
        ("s_lshl2_add_u32 s8, 0x40000001, 3", 7, 1),
        ("s_min_i32 s8, -1, 1", 0xFFFFFFFF, 1),
        ("s_min_u32 s8, -1, 1", 1, 0),
        ("s_absdiff_i32 s8, -5, 7", 12, 1),
        ("s_abs_i32 s8, 0x80000000", 0x80000000, 1),
        ("s_nor_b64 s[8:9], -1, 0", 0, 0),
        ("s_bfe_i32 s8, 48, 0x20004", 0xFFFFFFFF, 1),
        ("s_bfe_u64 s[8:9], -1, 0x280004", 2**40 - 1, 1),
        ("s_bfm_b64 s[8:9], 4, 30", 15 << 30, 0),
        ("s_mov_b64 s[8:9], 0x80000000", 0x80000000, 0),
        ("s_mov_b64 s[8:9], 1.0", 0x3FF << 52, 0),
        ("s_brev_b64 s[8:9], 3", 3 << 62, 0),
        ("s_ff0_i32_b32 s8, 7; s_ff1_i32_b64 s9, 0", 0xFFFFFFFF_00000003, 0),
        ("s_flbit_i32 s8, -16; s_flbit_i32_i64 s9, 1", 63 << 32 | 28, 0),
        ("s_bcnt0_i32_b64 s8, 7", 61, 1),
        ("s_bitset1_b64 s[8:9], 33; s_bitcmp1_b64 s[8:9], 33", 1 << 33, 1),
        ("s_pack_lh_b32_b16 s8, 3, 0x12345678", 0x12340003, 0),
        ("s_movk_i32 s8, 0xfffe; s_mulk_i32 s8, 3; s_cmpk_lt_i32 s8, 0xffff", 0xFFFFFFFA, 1),
        ("s_movk_i32 s8, 0xfffe; s_cmpk_lt_u32 s8, 0xffff", 0xFFFFFFFE, 0),
        ("s_cmov_b32 s8, 5; s_cmp_eq_u64 0, 0; s_cmovk_i32 s9, 6", 6 << 32, 1),
        ("s_mov_b32 m0, 2; s_movreld_b32 s10, 9; s_mov_b32 m0, 1; s_movrels_b32 s8, s11", 9, 0),
        ("s_and_saveexec_b64 s[8:9], 0", 2**64 - 1, 0),
        ("s_mov_b64 exec, 6; s_andn2_saveexec_b64 s[10:11], 3; s_mov_b64 s[8:9], exec", 1, 1),
        ("s_mov_b64 exec, 6; s_andn1_wrexec_b64 s[8:9], 3", 4, 1),
        ("s_call_b64 s[10:11], f; s_branch end; f: s_mov_b32 s8, 4; s_setpc_b64 s[10:11]; end:", 4, 0),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 1; s_getreg_b32 s8, hwreg(1, 4, 4)", 13, 0),
        ("s_getreg_b32 s8, hwreg(HW_REG_SH_MEM_BASES, 16, 16); s_trap 3", 1, 0),
        ("s_mov_b64 s[8:9], src_private_base", 2 << 48, 0),
    ],
)
def test_result_and_condition_code(evaluate, text, result, scc):
    report = "s_cselect_b32 s7, 1, 0; s_mov_b64 exec, -1; v_mov_b32 v0, s8; v_mov_b32 v1, s9"
    lanes = evaluate(f"{text}; {report}; v_writelane_b32 v0, s7, 1", wide=True)
    assert (lanes[0], lanes[1] & 1) == (result, scc)


def test_the_wall_clock_advances_while_a_wave_sleeps(evaluate):
    wait = "again: s_sleep 1; s_memrealtime s[10:11]; s_sub_u32 s12, s10, s8; s_cmpk_lt_u32 s12, 5000"
    assert evaluate(f"s_memrealtime s[8:9]; {wait}; s_cbranch_scc1 again; v_mov_b32 v0, s12")[0] >= 5000


@pytest.mark.parametrize("body", ["", "s_sleep 1", "s_barrier"])
def test_an_endless_loop_can_be_stopped(gpu, assemble, body):
    kernel = assemble(f"again: {body}; s_branch again")
    assert gpu.dispatch(kernel, grid=(128,), group=(128,), stop_ms=20).kind == "stopped"


def test_each_wave_sends_its_interrupt_with_24_bits_of_m0_and_goes_on(gpu, assemble):
    send = "s_sendmsg sendmsg(MSG_INTERRUPT)"
    kernel = assemble(f"s_mov_b32 m0, 0x12345678; {send}; s_mov_b32 m0, 5; {send}")
    assert sorted(gpu.dispatch(kernel, grid=(128,), group=(128,)).interrupts) == [5, 5, 0x345678, 0x345678]


def test_the_shader_clock_runs_at_the_engine_s_rate(evaluate):
    read = "s_memrealtime s[8:9]; s_memtime s[10:11]; s_memrealtime s[12:13]"
    halves = "; ".join(f"v_writelane_b32 v{n % 2}, s{8 + n}, {n // 2}" for n in range(6))
    before, cycles, after = evaluate(f"{read}; {halves}", wide=True)[:3]
    assert before <= cycles / (1000 // 25) <= after


def test_a_barrier_does_not_wait_for_waves_that_have_ended(gpu, assemble):
    kernel = assemble("v_cmp_gt_u32 vcc, 64, v0; s_cbranch_vccz end; s_barrier; s_trap 7; end:")
    assert "trap 7" in gpu.dispatch(kernel, grid=(128,), group=(128,)).detail


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ("v_cubeid_f32 v0, v0, v0, v0", "v_cubeid_f32"),
        ("s_sendmsg sendmsg(MSG_GET_DOORBELL)", "s_sendmsg (a message other than an interrupt)"),
        ("s_ttracedata", "SOPP opcode 22"),
        ("tbuffer_load_format_xy v[0:1], off, s[4:7], 0", "MTBUF opcode 1"),
        (".long 0xfc000000", "reserved encoding, opcode 63"),
        ("v_add_co_u32_e64 v0, vcc, v0, v0 clamp", "v_add_co_u32 (clamp)"),
        ("buffer_load_dword off, s[4:7], 0 lds", "buffer_load_dword (a transfer straight to LDS)"),
        ("s_getreg_b32 s0, hwreg(HW_REG_HW_ID)", "s_getreg_b32 (this hardware register)"),
        ("v_mov_b32 v200, 0", "v_mov_b32 (a vector register that the kernel does not declare)"),
        (
            "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 3; v_add_f32 v0, v0, v0",
            "v_add_f32 (a rounding mode other than nearest)",
        ),
    ],
)
def test_what_is_lacking_is_named(gpu, assemble, text, detail):
    outcome = gpu.dispatch(assemble(text))
    assert (outcome.kind, outcome.detail.split(" at ")[0]) == ("unimplemented", detail)


def test_what_is_lacking_does_no_harm_unless_it_is_reached(evaluate):
    assert evaluate("s_branch end; s_ttracedata; end: v_mov_b32 v0, 5") == [5] * 64


@pytest.mark.parametrize("group", [(0,), (1025,), (1 << 15, 1 << 15, 4)])
def test_an_impossible_workgroup_is_refused(gpu, assemble, group):
    assert "workgroup" in gpu.dispatch(assemble(""), group=group).detail
