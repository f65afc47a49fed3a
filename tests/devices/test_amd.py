import errno
import os
import shutil
from types import SimpleNamespace

import psutil
import pytest

from hip_regress._devices.base import Needs
from hip_regress._devices.choice import DeviceOptions, choose_kind
from hip_regress._errors import HarnessError, UnsupportedError, UsageError
from hip_regress._release import Release
from hip_regress._units import GiB


def leased(device, **needs):
    """The GPUs that ROCr will show, and the probe's reading, which is the card's bus number."""
    with device.lease(Needs(**needs), None) as lease:
        return lease.environment["ROCR_VISIBLE_DEVICES"], lease.probe.used()


def test_describes_the_gpu_and_its_driver(machine):
    machine.card(0x0C, gfx=90010, vram=64 * GiB)
    info = machine.open().info
    assert (info.target, info.vram_total, info.driver, info.driver_version) == (
        "gfx90a",
        64 * GiB,
        "amdgpu-dkms",
        "6.10.5",
    )
    (machine.root / "sys/module/amdgpu/version").unlink()
    assert machine.open().info.driver == "mainline"


def test_kernels_are_compiled_for_an_overridden_target(machine, monkeypatch):
    machine.card(3, gfx=100301)
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    assert machine.open().info.target == "gfx1030"


@pytest.mark.parametrize(
    ("release", "targets"), [("6.1.0", ["gfx1100", "gfx1100"]), ("6.2.0", ["gfx1100", "gfx90a"])]
)
def test_a_nodes_own_override_wins_where_the_release_reads_it(machine, monkeypatch, release, targets):
    for bus in (3, 4, 5):
        machine.card(bus, gfx=100301)
    # The thunk counts the CPU and skips this GPU, so that the last one is its node 2.
    machine.refusals["renderD128"] = errno.EPERM
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "11.0.0")
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION_2", "9.0.10")
    runtime = SimpleNamespace(release=Release.parse(release), root=machine.root)
    assert [machine.open(number, runtime=runtime).info.target for number in (0, 1)] == targets


@pytest.mark.parametrize(
    ("gfx", "free", "harm_allowed", "largest"),
    [
        (110501, 100, False, 4 * GiB),
        (110501, 8, False, 2 * GiB),
        (110501, 8, True, None),
        (110000, 8, False, None),
    ],
)
def test_only_an_apu_limits_allocations(machine, monkeypatch, gfx, free, harm_allowed, largest):
    machine.card(3, gfx=gfx)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free * GiB))
    with machine.open().lease(Needs(harm_allowed=harm_allowed), None) as lease:
        assert lease.largest_allocation == largest


def test_partitions_of_an_mi300x_share_their_cards_counter_and_lock(machine):
    machine.card(0x1B, partitions=8)
    machine.card(0x3D, partitions=8)
    assert machine.open().info.vram_total == 24 * GiB
    assert leased(machine.open(13)) == ("13", 0x3D)
    device = machine.open()
    with device.lease(Needs(exclusive=True), None):
        assert leased(device, gpus=2) == ("8,9", 0x3D)


def test_virtual_function_is_a_card_of_its_own(machine):
    machine.card(0x20)
    machine.card(0x20, function=1)
    assert leased(machine.open(1)) == ("1", 0x21)


@pytest.mark.parametrize("hidden_by", ["no node", "cgroup on the node", "cgroup on the topology"])
def test_container_that_sees_eight_gpus_uses_the_one_it_may_open(machine, hidden_by):
    for index in range(8):
        machine.card(0x10 + index)
        if index == 5:
            continue
        if hidden_by == "no node":
            (machine.root / f"dev/dri/renderD{128 + index}").unlink()
        elif hidden_by == "cgroup on the node":
            machine.refusals[f"renderD{128 + index}"] = errno.EPERM
        else:
            (machine.root / machine.kfd / f"topology/nodes/{index + 1}/gpu_id").unlink()
    assert machine.open().info.gpu_count == 1
    assert leased(machine.open()) == ("0", 0x15)


@pytest.mark.parametrize(
    ("card", "used"),
    [
        ({"gfx": 110501, "vram": GiB // 2}, 1003),
        ({"gfx": 130000, "vram": GiB // 2, "memory": GiB}, 1003),
        ({"gfx": 90402, "vram": 0, "memory": 128 * GiB}, 1000),
        ({"gfx": 110000, "vram": 24 * GiB}, 3),
    ],
    ids=["known APU", "future APU", "MI300A", "discrete"],
)
def test_only_an_apu_counts_gtt(machine, card, used):
    machine.card(3, **card)
    assert leased(machine.open()) == ("0", used)


@pytest.mark.parametrize(
    ("variables", "indices"),
    [
        ({"HIP": "2,0"}, [2, 0]),
        ({"CUDA": "3"}, [3]),
        ({"HIP": "1", "CUDA": "3"}, [1]),
        ({"ROCR": "3,1", "HIP": "1"}, [1]),
        ({"ROCR": "2, gpu-ABC0000000000010"}, [2, 0]),
        ({"HIP": "GPU-abc0000000000013"}, [3]),
        ({"HIP": "GPU-abc"}, [0]),
        ({"ROCR": "1,GPU-abc,2"}, [1]),
        ({"ROCR": "1,1,2"}, [1]),
        ({"HIP": "1,1,2"}, [1, 2]),
        ({"HIP": "1,-1,2"}, [1]),
        ({"HIP": "1, 2"}, [1]),
    ],
    ids=str,
)
def test_probe_follows_visible_devices(machine, monkeypatch, variables, indices):
    for index in range(4):
        machine.card(0x10 + index)
    for prefix, value in variables.items():
        monkeypatch.setenv(f"{prefix}_VISIBLE_DEVICES", value)
    assert [leased(machine.open(n)) for n in range(machine.open().info.gpu_count)] == [
        (str(i), 0x10 + i) for i in indices
    ]


@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
@pytest.mark.parametrize("value", ["", "-1", "7"])
def test_variable_that_hides_every_gpu_is_named(machine, monkeypatch, variable, value):
    machine.card(3)
    monkeypatch.setenv(variable, value)
    with pytest.raises(HarnessError, match=f"{variable}=.* selects none"):
        machine.open()


def test_one_run_uses_one_model(machine):
    machine.card(3, gfx=110000)
    machine.card(9, gfx=100306)
    assert machine.open().info.gpu_count == 1
    with pytest.raises(UsageError, match="different models"):
        machine.open(0, 1)
    with pytest.raises(UsageError, match=r"--gpu -1: .* 0 \(.*, 1 \("):
        machine.open(-1)


@pytest.mark.parametrize(
    ("needs", "message"), [({"gpus": 2}, "needs 2 GPUs"), ({"driver": "mainline"}, "mainline")]
)
def test_case_that_needs_another_machine_is_unsupported(machine, needs, message):
    machine.card(3)
    with pytest.raises(UnsupportedError, match=message):
        leased(machine.open(), **needs)


def test_auto_takes_amd_only_where_there_is_one(machine):
    machine.write("sys/bus/pci/devices/0000:01:03.0/vendor", "0x1002")
    machine.write("sys/bus/pci/devices/0000:01:03.0/class", "0x030000")
    machine.write("sys/bus/pci/devices/0000:01:03.0/uevent", "DRIVER=radeon")
    assert choose_kind(DeviceOptions(), machine.root) == "virtual"
    with pytest.raises(HarnessError, match="no AMD GPU"):
        choose_kind(DeviceOptions("amd"), machine.root)
    machine.card(3)
    assert choose_kind(DeviceOptions(), machine.root) == "amd"


@pytest.mark.parametrize(
    ("spoil", "cure"),
    [
        (lambda m: (m.root / "dev/kfd").unlink(), "no /dev/kfd here.*--device /dev/kfd"),
        (lambda m: shutil.rmtree(m.root / "dev/dri"), "render nodes.*--device /dev/dri"),
        (lambda m: shutil.rmtree(m.root / m.kfd), "modprobe amdgpu"),
        (lambda m: m.refusals.update(kfd=errno.EACCES), "may not open .*kfd.*usermod -aG render"),
        (lambda m: m.refusals.update(renderD128=errno.EACCES), "may not open .*renderD128.*--group-add"),
    ],
    ids=["no kfd", "no render node", "no driver", "kfd denied", "render node denied"],
)
def test_auto_reports_an_unusable_gpu_instead_of_switching(machine, monkeypatch, spoil, cure):
    machine.card(3)
    spoil(machine)
    for identity, value in [("geteuid", 54321), ("getegid", 54321), ("getgroups", [])]:
        monkeypatch.setattr(os, identity, lambda value=value: value)
    with pytest.raises(HarnessError, match=f"{cure}.*--device virtual"):
        choose_kind(DeviceOptions(), machine.root)


@pytest.mark.parametrize(
    "options",
    [
        DeviceOptions("tpu"),
        DeviceOptions(probe="nvtop"),
        DeviceOptions("cuda", probe="rocm-smi"),
        DeviceOptions("cuda", model="mi300x"),
        DeviceOptions("amd", driver="mainline"),
        DeviceOptions("virtual", gpus=(1,)),
    ],
)
def test_options_that_cannot_work_are_refused(machine, options):
    with pytest.raises(UsageError):
        choose_kind(options, machine.root)


def test_log_has_the_drivers_new_lines_about_this_card(machine):
    machine.card(3)
    machine.write("dev/kmsg", "3,1,1000000,-;amdgpu 0000:03:00.0: from before")
    with (
        machine.open().lease(Needs(), None) as lease,
        (machine.root / "dev/kmsg").open("a", buffering=1) as kmsg,
    ):
        kmsg.write("3,2,2500000,-;amdgpu 0000:03:00.0: page fault\n SUBSYSTEM=pci\n")
        kmsg.write("3,3,2600000,-;amdgpu 0000:83:00.0: someone else's\n6,4,2700000,-;eth0: link up\n")
        assert lease.log() == ["[2.500000] amdgpu 0000:03:00.0: page fault"]
        kmsg.write("4,5,2800000,-;kfd: queue evicted\n" * 500)
    assert (len(lease.log()), lease.log()[0]) == (201, "(301 earlier lines cut)")


@pytest.fixture
def busy_lease(machine):
    machine.card(3, partitions=2)
    machine.card(4)
    for pid, gpu_id, size in [(70, 1001, GiB), (80, 1002, 2 * GiB), (90, 1001, 0), (90, 1003, GiB)]:
        machine.write(f"{machine.kfd}/proc/{pid}/vram_{gpu_id}", size)
        machine.write(f"proc/{pid}/comm", "train\x1b")
    with machine.open(0).lease(Needs(), None) as lease:
        yield lease


def test_other_jobs_are_named_on_the_host(machine, busy_lease):
    (machine.root / "proc/self/ns").mkdir(parents=True)
    (machine.root / "proc/self/ns/pid").symlink_to("pid:[4026531836]")
    assert busy_lease.other_jobs(frozenset({70})) == ["train? (PID 80), holding 2.0 GiB"]
    shutil.rmtree(machine.root / "proc/80")
    assert busy_lease.other_jobs(frozenset({70})) == []


def test_other_jobs_are_only_counted_in_a_container(busy_lease):
    assert busy_lease.other_jobs(frozenset({5, 6})) == []
    assert busy_lease.other_jobs(frozenset({5})) == ["at least 1 other process, not visible from here"]
