"""Loads, stores and atomics in each kind of memory, and the faults that they raise."""

import random

import pytest

SOURCE, TARGET = 0x1_FFFF_FF00, 0x3_0000_0000  # the source crosses a 4 GiB line
ARGUMENTS = "s_load_dwordx4 s[4:7], s[0:1], 0"
WIDTHS = {1: "byte v2", 2: "short v2", 4: "dword v2", 8: "dwordx2 v[2:3]", 12: "dwordx3 v[2:4]"}
WIDTHS[16] = "dwordx4 v[2:5]"


def copy(assemble, width):
    suffix, registers = WIDTHS[width].split()
    load = f"global_load_{'u' if width < 4 else ''}{suffix} {registers}, v1, s[4:5]"
    store = f"global_store_{suffix} v1, {registers}, s[6:7]"
    return assemble(f"{ARGUMENTS}; v_mul_u32_u24 v1, {width}, v0; {load}; {store}")


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(("lanes", "skew", "cut"), [(64, 0, 2000), (64, 3, 2000), (64, 1, 38), (50, 0, 2000)])
def test_copies_may_be_unaligned_and_straddle_regions(gpu, assemble, width, lanes, skew, cut):
    data, head, tail = random.Random(width).randbytes(2048), bytearray(cut), bytearray(2048 - cut)
    regions = [(SOURCE, data[:cut]), (SOURCE + cut, data[cut:]), (TARGET, head), (TARGET + cut, tail)]
    gpu.run(copy(assemble, width), SOURCE + skew, TARGET + skew, grid=(lanes,), regions=regions)
    assert head + tail == (bytes(skew) + data[skew : skew + lanes * width]).ljust(2048, b"\0")


@pytest.mark.parametrize(
    ("source", "target", "fault"),
    [
        (bytes(254), bytearray(256), (SOURCE + 254, False, "global_load_dword")),
        (bytes(256), bytearray(252), (TARGET + 252, False, "global_store_dword")),
        (bytes(256), bytes(256), (TARGET, True, "global_store_dword")),
    ],
    ids=["load past the end", "store past the end", "read-only"],
)
def test_a_fault_gives_the_first_bad_byte(gpu, assemble, source, target, fault):
    outcome = gpu.dispatch(copy(assemble, 4), SOURCE, TARGET, regions=[(SOURCE, source), (TARGET, target)])
    assert (outcome.kind, outcome.address, outcome.read_only, outcome.detail.split()[0]) == ("fault", *fault)


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("s_mov_b64 s[8:9], 64; s_setpc_b64 s[8:9]", 64),
        ("s_mov_b64 s[8:9], 64; s_load_dword s8, s[8:9], 8", 72),
        ("v_mov_b32 v0, 600; v_mov_b32 v1, 0x10000; flat_load_dword v0, v[0:1]", 1 << 48 | 600),
        (f"{ARGUMENTS}; v_mov_b32 v0, 2; global_atomic_add v0, v0, s[4:5]", TARGET + 2),
    ],
    ids=["jump", "scalar load", "past the LDS", "misaligned atomic"],
)
def test_other_faults(gpu, assemble, text, address):
    outcome = gpu.dispatch(assemble(text, lds=512), TARGET, regions=[(TARGET, bytearray(8))])
    assert (outcome.kind, outcome.address) == ("fault", address)


@pytest.mark.parametrize(
    ("load", "result"),
    [
        ("sbyte", 0xFFFFFF81),
        ("sshort", 0xFFFF8281),
        ("ubyte_d16", 0x00000081),
        ("sbyte_d16_hi", 0xFF810000),
        ("short_d16_hi", 0x82810000),
    ],
)
def test_narrow_loads_extend_or_clear_the_other_half(evaluate, load, result):
    """rocBLAS counts on that, where the registers have ECC."""
    assert evaluate(f"global_load_{load} v0, v63, s[100:101]", v1=0x84838281, v0=0x11112222) == [result] * 64


@pytest.mark.parametrize(
    ("flat", "lds", "old", "data", "new"),
    [
        ("swap", "wrxchg_rtn_b32", 1, 2, 2),
        ("sub", "sub_rtn_u32", 1, 2, 0xFFFFFFFF),
        ("smin", "min_rtn_i32", 1, 0xFFFFFFFF, 0xFFFFFFFF),
        ("umin", "min_rtn_u32", 1, 0xFFFFFFFF, 1),
        ("smax", "max_rtn_i32", 0xFFFFFFFF, 1, 1),
        ("and", "and_rtn_b32", 6, 3, 2),
        ("or", "or_rtn_b32", 6, 3, 7),
        ("inc", "inc_rtn_u32", 5, 5, 0),
        ("dec", "dec_rtn_u32", 0, 5, 5),
        ("add_f32", "add_rtn_f32", 0x3F800000, 0x3F800000, 0x40000000),
    ],
)
def test_atomics_update_and_return_the_old_value(evaluate, flat, lds, old, data, new):
    for text in (
        f"global_atomic_{flat} v0, v63, v3, s[100:101] glc; global_load_dword v1, v63, s[100:101]",
        f"ds_write_b32 v63, v2; ds_{lds} v0, v63, v3; ds_read_b32 v1, v63",
    ):
        assert evaluate(text, wide=True, options={"lds": 256}, v2=old, v3=data) == [new << 32 | old] * 64


def test_compare_and_swap_orders_its_operands_differently_in_lds(evaluate):
    for text in (
        "global_atomic_cmpswap v63, v[2:3], s[100:101]; global_load_dword v0, v63, s[100:101]",
        "ds_write_b32 v63, v1; ds_cmpst_b32 v63, v3, v2; ds_read_b32 v0, v63",
    ):
        assert evaluate(text, options={"lds": 256}, v1=[4, 5] * 32, v2=9, v3=5) == [4, 9] * 32


def test_scalar_stores_and_atomics(evaluate):
    store = "s_mov_b32 s8, 40; s_store_dword s8, s[100:101], 4; s_mov_b32 s9, 4"
    add = "s_atomic_add s8, s[100:101], s9 glc; s_load_dword s9, s[100:101], 4"
    assert evaluate(f"{store}; {add}; v_mov_b32 v0, s8; v_mov_b32 v1, s9", wide=True)[0] == 80 << 32 | 40


def test_paired_lds_accesses_scale_their_offsets(evaluate):
    text = "ds_write2st64_b32 v63, v1, v2 offset1:2; v_mov_b32 v0, v63; ds_read2_b32 v[0:1], v0 offset0:128"
    assert evaluate(text, wide=True, options={"lds": 1024}, v1=7, v2=8) == [7 << 32 | 8] * 64


def test_lds_beyond_the_allocation_reads_zero(evaluate):
    text = "ds_write_b32 v63, v1 offset:384; ds_read_b32 v0, v63 offset:384"
    assert evaluate(text, options={"lds": 512}, v1=7) == [7] * 32 + [0] * 32


def test_a_buffer_reads_zero_beyond_its_size(evaluate):
    descriptor = "s_mov_b64 s[8:9], s[100:101]; s_mov_b32 s10, 40; s_mov_b32 s11, 0"
    assert evaluate(f"{descriptor}; buffer_load_dword v0, v63, s[8:11], 0 offen", v1=7) == [7] * 10 + [0] * 54


def test_scratch_is_private_to_a_lane_even_when_unaligned(evaluate):
    setup = "s_add_u32 flat_scratch_lo, s2, s5; s_addc_u32 flat_scratch_hi, s3, 0; s_mov_b32 s8, 4"
    text = f"{setup}; scratch_store_dwordx2 off, v[2:3], s8; scratch_load_dword v0, v4, off offset:1"
    lanes = evaluate(text, options={"scratch": 16}, v2=[n << 24 for n in range(64)], v3=0x123456, v4=6)
    assert lanes == [0x12345600 | lane for lane in range(64)]


def test_loads_and_stores_reach_accumulation_registers(evaluate):
    text = "global_load_dword a1, v63, s[100:101]; ds_write_b32 v63, a1; ds_read_b32 v0, v63"
    assert evaluate(text, options={"lds": 256}, v2=7, v1=8) == [7] * 64
