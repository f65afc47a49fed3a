import json
import shlex

import pytest

from hip_regress._devices.amd.probes import AmdSmiProbe, RocmSmiProbe, SysfsProbe, amd_probe
from hip_regress._errors import HarnessError, UsageError
from hip_regress._units import MiB

ADDRESS = "0000:c3:00.0"


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Makes a program in ROCm's bin folder that prints `output`, or `listing` for `list`."""
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    (tmp_path / "bin").mkdir()

    def make(output, listing="", name="tool"):
        listing, output = (
            shlex.quote(x if isinstance(x, str) else json.dumps(x, indent=4)) for x in (listing, output)
        )
        path = tmp_path / "bin" / name
        path.write_text(f'#!/bin/sh\nif [ "$1" = list ]; then echo {listing}; else echo {output}; fi\n')
        path.chmod(0o755)
        return [str(path)]

    return make


def card(address, vram):
    return {"PCI Bus": address, "VRAM Total Used Memory (B)": vram, "GTT Total Used Memory (B)": "7"}


def test_rocm_smi_card_is_matched_by_address_in_any_case(tool):
    cards = {
        "card0": card("0000:03:00.0", "1"),
        "card1": card("0000:C3:00.0", "20"),
        "card2": card("0000:C3:00.1", "0"),
    }
    assert RocmSmiProbe(tool(cards), ADDRESS).used() == 20
    assert RocmSmiProbe(tool(cards), ADDRESS, gtt=True).used() == 27


def test_rocm_smi_may_print_errors_around_its_json(tool):
    output = f"[WARN] no sensor\nERROR: GPU[0] : failed\n{json.dumps({'card0': card(ADDRESS, '20')})}\nbye"
    assert RocmSmiProbe(tool(output), ADDRESS).used() == 20


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("", "printed no readings"),
        ('{"card0": ', "printed no readings"),
        ({"card0": card(ADDRESS, "0")}, "reports 0 bytes"),
        ({"card0": card(ADDRESS, "N/A")}, "N/A"),
        ({"card0": {"PCI Bus": ADDRESS}}, "None"),
        ({"card0": card("0000:03:00.0", "20"), "system": "x"}, f"lists no GPU at {ADDRESS}"),
    ],
)
def test_rocm_smi_failure_with_status_0_is_not_a_reading(tool, output, message):
    with pytest.raises(HarnessError, match=message):
        RocmSmiProbe(tool(output), ADDRESS).used()


def test_rocm_smi_unreadable_vram_is_not_hidden_by_gtt(tool):
    broken = card(ADDRESS, "0") | {"VRAM Total Memory (B)": "536870912"}
    with pytest.raises(HarnessError, match="reports 0 bytes"):
        RocmSmiProbe(tool({"card0": broken}), ADDRESS, gtt=True).used()
    without_vram = card(ADDRESS, "0") | {"VRAM Total Memory (B)": "0"}
    assert RocmSmiProbe(tool({"card0": without_vram}), ADDRESS, gtt=True).used() == 7


def test_zero_is_believed_only_if_the_counter_confirms_it(tool, tmp_path):
    probe = RocmSmiProbe(tool({"card0": card(ADDRESS, "0")}), ADDRESS, counter=SysfsProbe(tmp_path))
    with pytest.raises(HarnessError, match="reports 0 bytes"):
        probe.used()
    (tmp_path / "mem_info_vram_used").write_text("0")
    assert probe.used() == 0


def test_tool_that_hangs_has_a_deadline():
    with pytest.raises(HarnessError, match=r"no answer in 0\.1 s"):
        RocmSmiProbe(["sh", "-c", "exec sleep 60"], ADDRESS, deadline=0.1).used()


LISTING = [{"gpu": 0, "bdf": "0000:03:00.0"}, {"gpu": 1, "bdf": ADDRESS}]


def metrics(vram):
    return [
        {"gpu": 0, "mem_usage": {"used_vram": 1}},
        {"gpu": 1, "mem_usage": {"used_vram": vram, "used_gtt": 2}},
    ]


@pytest.mark.parametrize(
    "output",
    [metrics(283), metrics("283 MB"), {"gpu_data": metrics({"value": 283, "unit": "MB"})}, metrics(283)[1]],
)
def test_amd_smi_shapes_all_count_in_mebibytes(tool, output):
    assert AmdSmiProbe(tool(output, LISTING), ADDRESS).used() == 283 * MiB
    assert AmdSmiProbe(tool(output, LISTING), ADDRESS, gtt=True).used() == 285 * MiB


@pytest.mark.parametrize(
    "output",
    [
        metrics("N/A"),
        metrics({"value": "N/A"}),
        metrics({"value": 3, "unit": "GB"}),
        [{"gpu": 1, "mem_usage": "N/A"}],
        [],
    ],
)
def test_amd_smi_missing_field_is_not_a_reading(tool, output):
    with pytest.raises(HarnessError, match="as the memory in use"):
        AmdSmiProbe(tool(output, LISTING), ADDRESS).used()


def test_sysfs_counter_that_goes_bad_is_not_a_reading(tmp_path):
    counter, probe = tmp_path / "mem_info_vram_used", SysfsProbe(tmp_path)
    counter.write_text("4096\n")
    assert probe.used() == 4096
    counter.write_text("")
    with pytest.raises(HarnessError, match="holds no number"):
        probe.used()


def test_auto_takes_the_first_probe_that_reads_the_card(tool, tmp_path):
    def chosen(choice="auto"):
        return amd_probe(choice, ADDRESS, tmp_path, False, tmp_path).name

    with pytest.raises(HarnessError, match="mem_info_vram_used"):
        chosen()
    with pytest.raises(UsageError, match="--probe amd-smi"):
        chosen("amd-smi")
    tool({"card0": card(ADDRESS, "20")}, name="rocm-smi")
    tool("", name="amd-smi")
    assert chosen() == "rocm-smi"
    (tmp_path / "mem_info_vram_used").write_text("1")
    assert (chosen(), chosen("rocm-smi")) == ("sysfs", "rocm-smi")
    with pytest.raises(HarnessError, match="amd-smi printed no readings"):
        chosen("amd-smi")


@pytest.mark.parametrize("vram_total", [None, 0], ids=["hidden", "zero"])
@pytest.mark.parametrize("name", ["sysfs", "rocm-smi", "amd-smi"])
def test_mi300a_is_counted_once(tool, tmp_path, name, vram_total):
    """Both tools fall back on KFD's figures for the VRAM that it lacks."""
    used = 300 * MiB
    (tmp_path / "mem_info_gtt_used").write_text(str(used))
    if vram_total is not None:
        (tmp_path / "mem_info_vram_total").write_text(str(vram_total))
    pools = {f"{pool} Total Used Memory (B)": str(used) for pool in ("VRAM", "GTT")}
    tool({"card0": {"PCI Bus": ADDRESS, "VRAM Total Memory (B)": str(2**37), **pools}}, name="rocm-smi")
    usage = {"total_vram": 2**17, "used_vram": 300, "used_gtt": 300}
    tool([{"gpu": 1, "mem_usage": usage}], LISTING, name="amd-smi")
    assert amd_probe(name, ADDRESS, tmp_path, True, tmp_path).used() == used
