"""Workgroups that run side by side, on a GPU of 16 compute units."""

from array import array

import pytest

# One lane of each wave takes part. s[6:7] is the buffer, and v1 the offset of its first word.
START = "s_load_dwordx2 s[6:7], s[0:1], 0; s_mov_b64 exec, 1; v_mov_b32 v1, 0; v_mov_b32 v2, 1"
WAITS = ["", "s_sleep 1", "s_memrealtime s[10:11]", "s_memtime s[10:11]", "s_barrier"]


def repeat(body, times):
    return f"s_mov_b32 s8, {times}; again: {body}; s_sub_u32 s8, s8, 1; s_cbranch_scc0 again"


def most_waves_at_once(gpu, assemble, body, group=64, **resources):
    enter = "global_atomic_add v3, v1, v2, s[6:7] glc; global_atomic_umax v1, v3, s[6:7] offset:4"
    leave = "global_atomic_sub v1, v2, s[6:7]; global_atomic_add v1, v2, s[6:7] offset:8"
    counts = array("I", [0, 0, 0])
    kernel = assemble(f"{START}; {enter}; {body}; {leave}", **resources)
    gpu.run(kernel, counts, grid=(300 * group,), group=(group,))
    inside, most_before, ended = counts
    assert (inside, ended) == (0, 300 * group // 64)
    return most_before + 1


@pytest.mark.parametrize("wait", WAITS)
def test_workgroups_that_wait_for_each_other_finish(gpu, assemble, wait):
    poll = "global_load_dword v3, v1, s[6:7]; v_cmp_gt_u32 vcc, 64, v3; s_cbranch_vccnz again"
    kernel = assemble(f"{START}; global_atomic_add v1, v2, s[6:7]; again: {wait}; {poll}")
    arrived = array("I", [0])
    gpu.run(kernel, arrived, grid=(32 * 128,), group=(128,))
    assert arrived[0] == 64


def test_a_workgroup_may_wait_for_the_last_of_more_than_the_gpu_holds(gpu, assemble):
    count = "global_atomic_add v1, v2, s[6:7]; s_cmp_eq_u32 s2, 0; s_cbranch_scc0 end"
    poll = "global_load_dword v3, v1, s[6:7]; v_cmp_gt_u32 vcc, 5000, v3; s_cbranch_vccnz again"
    arrived = array("I", [0])
    gpu.run(assemble(f"{START}; {count}; again: {poll}; end:"), arrived, grid=(5000 * 64,))
    assert arrived[0] == 5000


@pytest.mark.parametrize(
    ("resources", "waves"),
    [({}, 256), ({"group": 320}, 240), ({"lds": 20_000}, 48), ({"scratch": 128 * 1024}, 128)],
    ids=["registers", "whole workgroups", "LDS", "scratch"],
)
def test_as_many_run_together_as_the_gpu_holds(gpu, assemble, resources, waves):
    assert most_waves_at_once(gpu, assemble, repeat("s_memtime s[10:11]", 100), **resources) == waves


@pytest.mark.parametrize("body", ["", repeat("", 30_000), repeat("s_barrier", 1000)])
def test_workgroups_that_only_work_run_one_at_a_time(gpu, assemble, body):
    assert most_waves_at_once(gpu, assemble, body) == 1


def test_each_keeps_its_own_registers_lds_and_scratch(gpu, assemble):
    keep = "v_mov_b32 v2, s2; ds_write_b32 v1, v2; scratch_store_dword off, v2, off"
    fetch = "ds_read_b32 v3, v1; scratch_load_dword v4, off, off"
    report = "v_mul_u32_u24 v1, 12, s2; global_store_dwordx3 v1, v[2:4], s[6:7]"
    text = f"{START}; {keep}; {repeat('s_sleep 1', 100)}; {fetch}; {report}"
    out = array("I", [0] * 3 * 40)
    gpu.run(assemble(text, lds=4, scratch=4, target="gfx942"), out, grid=(40 * 64,))
    assert list(out) == [group for group in range(40) for _ in range(3)]


def test_workgroups_are_dealt_out_to_the_dies_engines_and_compute_units(gpu, assemble):
    fields = ["20, 0, 4", "HW_REG_HW_ID, 13, 2", "HW_REG_HW_ID, 8, 4"]
    read = "; ".join(
        f"s_getreg_b32 s8, hwreg({field}); v_mov_b32 v{2 + n}, s8" for n, field in enumerate(fields)
    )
    report = "v_mul_u32_u24 v1, 12, s2; global_store_dwordx3 v1, v[2:4], s[6:7]"
    out = array("I", [0] * 3 * 32)
    gpu.run(assemble(f"{START}; {read}; {report}", target="gfx942"), out, grid=(32 * 64,))
    assert (
        list(out)
        == [n for unit in range(4) for engine in (0, 1) for die in (0, 1) for n in (die, engine, unit)] * 2
    )


@pytest.mark.parametrize("grid", [(0,), (64, 0), (64, 1, 0)])
def test_an_empty_grid_runs_nothing(gpu, assemble, grid):
    gpu.run(assemble("s_trap 2"), grid=grid)
