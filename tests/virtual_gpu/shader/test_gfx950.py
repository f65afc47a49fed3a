"""What gfx950 adds to gfx942, apart from its matrix instructions."""

import math
import struct
from array import array

import pytest

GFX950 = {"target": "gfx950"}
NAN = 0x7FC00000


def bits(value):
    return struct.unpack("<I", struct.pack("<f", value))[0]


@pytest.mark.parametrize(
    ("text", "registers", "result"),
    [
        (
            "v_bitop3_b16 v0, v1, v2, v3 bitop3:0x96 op_sel:[1,0,0,1]",
            (0x00FF_0000, 0x0F0F, 0x3333),
            0x3CC3_5678,
        ),
        ("v_ashr_pk_i8_i32 v0, v1, v2, v3", (-1000, 20, 34), 0x1234_0580),
        ("v_ashr_pk_u8_i32 v0, v1, v2, v3", (-1000, 2000, 2), 0x1234_FF00),
        ("v_cvt_pk_f16_f32 v0, v1, -v2", (bits(1 + 3 * 2**-11), bits(1e6)), 0xFC00_3C02),
        ("v_cvt_pk_bf16_f32 v0, v1, v2", (bits(1 + 3 * 2**-8), bits(1 + 2**-8)), 0x3F80_3F82),
        ("v_cvt_pk_bf16_f32 v0, v1, v2", (0x7F800001, 0x7F7FFFFF), 0x7F80_7FC0),
        ("v_cvt_f32_bf16 v0, v1", (0x1111_0001,), 0x0001_0000),
        ("v_cvt_f32_bf16_sdwa v0, -v1 src0_sel:WORD_1", (0x4040_1111,), bits(-3)),
        ("v_dot2_f32_bf16 v0, v1, v2, v3", (0x4040_4000, 0xBF80_40A0, bits(0.5)), bits(7.5)),
        ("v_mov_b32 v0, 1.0; v_dot2c_f32_bf16 v0, v1, v2", (0x4040_4000, 0xBF80_40A0), bits(8)),
        ("v_minimum3_f32 v0, v1, v2, v3", (0, bits(-0.0), bits(1)), bits(-0.0)),
        ("v_minimum3_f32 v0, v1, v2, v3", (0, 0, NAN), NAN),
        ("v_maximum3_f32 v0, v1, v2, v3", (bits(-1), bits(2), bits(1)), bits(2)),
        ("v_pk_minimum3_f16 v0, v1, v2, v3", (0x7E00_4000, 0x3C00_3C00, 0x3C00_4200), 0x7E00_3C00),
        ("v_pk_maximum3_f16 v0, v1, v2, v3", (0x3C00_4000, 0x7E00_3C00, 0x3C00_4200), 0x7E00_4200),
    ],
)
def test_result(evaluate, text, registers, result):
    given = {f"v{number}": value for number, value in enumerate([0x1234_5678, *registers])}
    assert evaluate(text, options=GFX950, **given) == [result] * 64


@pytest.mark.parametrize("table", [1 << row for row in range(8)] + [0xCA])
def test_bitop3_follows_its_truth_table(evaluate, table):
    """These three bytes go through the table's rows in order."""
    text = f"v_bitop3_b32 v0, v1, v2, v3 bitop3:{table}"
    assert (
        evaluate(text, options=GFX950, v1=0xF0F0F0F0, v2=0xCCCCCCCC, v3=0xAAAAAAAA)
        == [table * 0x01010101] * 64
    )


@pytest.mark.parametrize(
    ("row", "firsts"), [(16, [(0, 16), (100, 116), (32, 48), (132, 148)]), (32, [(0, 32), (100, 132)])]
)
def test_rows_are_swapped(evaluate, row, firsts):
    swapped = evaluate(f"v_permlane{row}_swap_b32 v0, v1", True, GFX950, v1=list(range(100, 164)))
    assert swapped == [second + lane << 32 | first + lane for first, second in firsts for lane in range(row)]


@pytest.mark.parametrize(
    ("name", "exact", "rounded"),
    [
        (
            "fp8",
            {
                0x80: -0.0,
                0x01: 2**-9,
                0x08: 2**-6,
                0x38: 1,
                0x3D: 1.625,
                0x78: 256,
                0xFE: -448,
                0x7F: math.nan,
            },
            {
                464: 0x7E,
                465: 0x7F,
                -math.inf: 0xFF,
                1.0625: 0x38,
                1.1875: 0x3A,
                -1e-9: 0x80,
                2**-10: 0,
                1e30: 0x7F,
            },
        ),
        (
            "bf8",
            {
                code: struct.unpack("<e", bytes([0, code]))[0]
                for code in (0x80, 1, 4, 0x3C, 0x3F, 0x7B, 0x7C, 0xFC)
            },
            {
                61439: 0x7B,
                61440: 0x7C,
                -1e30: 0xFC,
                1.125: 0x3C,
                1.375: 0x3E,
                -1e-9: 0x80,
                2**-17: 0,
                math.nan: 0x7F,
            },
        ),
    ],
)
def test_eight_bit_floats_are_the_open_compute_projects(evaluate, name, exact, rounded):
    floats = [bits(value) for value in exact.values()] * 8
    assert evaluate(f"v_cvt_f32_{name} v0, v2", options=GFX950, v2=list(exact) * 8) == floats
    packed = evaluate(
        f"v_cvt_pk_{name}_f32 v0, v2, v3", options=GFX950, v2=floats, v3=[*map(bits, rounded)] * 8
    )
    assert packed == [low | high << 8 for low, high in zip(exact, rounded.values(), strict=True)] * 8


@pytest.mark.parametrize(("width", "code"), [(8, "B"), (16, "H")])
def test_a_transposing_read_gives_each_lane_a_column(evaluate, width, code):
    """LDS holds four matrices of 16 columns, each row after row."""
    rows = 64 // width
    matrices = [
        [[(53 * at + 16 * row + column) % 256 for column in range(16)] for row in range(rows)]
        for at in range(4)
    ]
    words = array(
        "I", array(code, [value for matrix in matrices for row in matrix for value in row]).tobytes()
    )
    text = f"v_lshlrev_b32 v4, 3, v0; ds_write_b64 v4, v[2:3]; ds_read_b64_tr_b{width} v[0:1], v4"
    read = evaluate(text, True, GFX950 | {"lds": 512}, v2=list(words[::2]), v3=list(words[1::2]))
    columns = [array(code, column).tobytes() for matrix in matrices for column in zip(*matrix, strict=True)]
    assert read == [int.from_bytes(column, "little") for column in columns]


@pytest.mark.parametrize(("target", "size"), [("gfx942", 64 << 10), ("gfx950", 160 << 10)])
def test_a_workgroup_can_have_all_of_the_lds(gpu, assemble, target, size):
    last = f"v_mov_b32 v1, {size - 4}; ds_write_b32 v1, v1; ds_read_b32 v2, v1"
    text = f"s_load_dwordx2 s[4:5], s[0:1], 0; {last}; global_store_dword v0, v2, s[4:5]"
    out = array("I", [0])
    gpu.run(assemble(text, lds=size, target=target), out, grid=(1,))
    assert out[0] == size - 4
    assert "more LDS" in gpu.dispatch(assemble(text, lds=size + 1, target=target), out).detail


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ("s_mov_b64 exec, 1; v_permlane32_swap_b32 v0, v1", "v_permlane32_swap_b32 (inactive lanes)"),
        ("v_dot2_f32_bf16 v0, 1.0, v0, 1.0", "v_dot2_f32_bf16 (a floating-point constant)"),
        ("v_dot2_f32_f16 v0, v0, 1.0, 1.0", "v_dot2_f32_f16 (a floating-point constant)"),
        (
            "s_setreg_imm32_b32 hwreg(1, 23, 1), 1; v_cvt_pk_fp8_f32 v0, v0, v0",
            "v_cvt_pk_fp8_f32 (FP16_OVFL)",
        ),
        ("v_cvt_scalef32_pk_f32_fp4 v[0:1], v0, v0", "v_cvt_scalef32_pk_f32_fp4"),
    ],
)
def test_what_is_not_implemented_is_named(gpu, assemble, text, detail):
    outcome = gpu.dispatch(assemble(text, **GFX950))
    assert (outcome.kind, outcome.detail.split(" at ")[0]) == ("unimplemented", detail)
