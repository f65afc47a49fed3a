"""Programs that we did not write, on the virtual GPU: ROCm 7.2, the SMI tools and UCX."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from hip_regress._devices.virtual import VirtualConfig, VirtualGpu
from hip_regress._devices.virtual.device import pinned_smi
from hip_regress._runtimes import DEFAULT, debian_tool, resolve
from hip_regress._units import GiB

HOLD_MEMORY = """
from hip import hip
assert hip.hipMemset(hip.hipMalloc(3 << 30)[1], 0, 4096)[0] == 0
input("ready")
"""
DESCRIBE = """
from hip import hip
gpu = hip.hipGetDeviceProperties(0)[1]
print(gpu.gcnArchName, gpu.multiProcessorCount, gpu.sharedMemPerBlock, gpu.totalGlobalMem)
"""
LOAD_CODE = """
import sys
from hip import hip, hiprtc
program = hiprtc.hiprtcCreateProgram(b'extern "C" __global__ void k() {}', b"k.cu", 0, [], [])[1]
hiprtc.hiprtcCompileProgram(program, 1, [f"--offload-arch={sys.argv[1]}".encode()])
code = bytearray(hiprtc.hiprtcGetCodeSize(program)[1])
hiprtc.hiprtcGetCode(program, code)
print(int(hip.hipModuleLoadData(code)[0]))
"""


@pytest.mark.parametrize(
    ("model", "vram", "xgmi_queues"), [("mi210", 64, 0), ("mi300x", 192, 7), ("mi355x", 288, 7)]
)
def test_eight_gpus_copy_to_their_peers(hip_regress, model, vram, xgmi_queues):
    program = [sys.executable, Path(__file__).with_name("peer_copies.py")]
    options = ["--runtime", "7.2.4", "--model", model, "--gpus", 8]
    done = hip_regress("exec", *options, "--", *program, env={"AMD_LOG_LEVEL": 3})
    assert done.status == 0, done.stderr[-2000:]
    expected = {"gpus": 8, "arrived": True, "vram": vram * GiB, "xgmi_queues": xgmi_queues}
    assert json.loads(done.stdout.splitlines()[-1]) == expected
    # Zero means that kernel arguments are in host memory.
    assert (re.search(r"dev kernel arg wa = (\d)", done.stderr)[1] != "0") == (model != "mi210")


@pytest.mark.parametrize(
    ("model", "target", "loads"),
    [
        ("mi210", "gfx90a:sramecc+", True),
        ("mi210", "gfx90a:sramecc-", False),
        ("mi300x", "gfx942:sramecc+", True),
    ],
)
def test_code_loads_if_it_was_built_for_sram_ecc(hip_regress, model, target, loads):
    done = hip_regress("exec", "--model", model, "--", sys.executable, "-c", LOAD_CODE, target)
    assert (int(done.stdout) == 0) == loads, done.stderr


def test_the_mi355x_gets_a_release_that_knows_it(hip_regress):
    done = hip_regress("exec", "--model", "mi355x", "--", sys.executable, "-c", DESCRIBE)
    assert done.stdout.split() == ["gfx950:sramecc+:xnack-", "256", str(160 << 10), str(288 * GiB)], (
        done.stderr
    )


@pytest.mark.parametrize(
    "command",
    [
        ["exec", "--runtime", "6.4.3", "--model", "mi355x", "--", "true"],
        ["run", "IPC-001", "--device", "virtual", "--runtime", "6.4.3", "--model", "mi355x"],
        ["diff", "6.4.3", "7.2.4", "--model", "mi355x"],
    ],
    ids=lambda command: command[0],
)
def test_a_release_that_does_not_know_the_gpu_is_refused(hip_regress, command):
    assert "ROCm 6.4.3 does not know gfx950, which came with 7.0.0" in hip_regress(*command).refusal()


def test_a_run_keeps_its_model_and_driver(hip_regress):
    environment = {"HIP_REGRESS_MODEL": "mi300x"}
    done = hip_regress(
        "run", "IPC-007", "--device", "virtual", "--driver", "mainline", "--fail-on-known", env=environment
    )
    recorded = json.loads((done.out / "results.json").read_text())["environment"]
    assert [recorded[key] for key in ("model", "target", "driver")] == ["mi300x", "gfx942", "mainline"]
    assert "--model mi300x --driver mainline" in done.stdout
    assert "another stack" in hip_regress("run", "--out", done.out, "--resume").refusal()


def ask(gpu, tool, *arguments):
    command, environment = pinned_smi(tool)
    environment = os.environ | environment | gpu.environment
    said = subprocess.check_output([*command, *arguments, "--json"], env=environment, text=True, timeout=120)
    assert gpu.faults() == []
    return json.loads(said[re.search(r"^[{\[]", said, re.MULTILINE).start() :])


def test_the_smi_tools_describe_the_gpu_and_list_its_processes(tmp_path):
    with VirtualGpu(tmp_path, VirtualConfig(model="mi300x")) as gpu:
        (static,) = ask(gpu, "amd-smi", "static")["gpu_data"]
        asic = static["asic"]
        assert (asic["target_graphics_version"], asic["num_compute_units"]) == ("gfx942", 304)
        assert static["vram"]["size"]["value"] == 192 * 1024
        environment = os.environ | resolve(DEFAULT).environment() | gpu.environment
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", HOLD_MEMORY], env=environment, **pipes) as program:
            assert program.stdout.read(5) == b"ready"
            used = gpu.probe.used()
            assert used >= 3 * GiB
            (listed,) = (
                process["process_info"] for process in ask(gpu, "amd-smi", "process")[0]["process_list"]
            )
            amounts = listed["mem_usage"]["value"], listed["memory_usage"]["vram_mem"]["value"]
            # amd-smi 10.1 takes the KiB in a descriptor's fdinfo for 1000 bytes each.
            assert (listed["pid"], *amounts) == (program.pid, used, used // 1024 * 1000)
            ((pid, row),) = ask(gpu, "rocm-smi", "--showpids")["system"].items()
            assert (pid, row.split(", ")[1:3]) == (f"PID{program.pid}", ["1", str(used)])
            program.stdin.write(b"\n")
        assert ask(gpu, "rocm-smi", "--showpids", "--showbus").get("system", {}) == {}


@pytest.mark.parametrize(("release", "outcome"), [("6.1.0", "known-bug"), ("6.3.3", "passed")])
def test_amd_smi_sees_a_leak_and_a_release(hip_regress, release, outcome):
    options = ["--device", "virtual", "--runtime", release, "--probe", "amd-smi"]
    done = hip_regress("run", "IPC-001", *options, "--", "-k", "exits")
    assert done.outcomes == {"IPC-001": outcome}, done.stdout
    assert json.loads((done.out / "results.json").read_text())["environment"]["probe"] == "amd-smi"


def test_ucx_moves_vram_between_two_processes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    # These only keep it on loopback and in our folder, and make it name its transports.
    settings = {"UCX_NET_DEVICES": "lo", "UCX_VFS_SOCK_PATH": str(tmp_path / "vfs"), "UCX_PROTO_INFO": "y"}
    test = ["-m", "rocm", "-t", "tag_lat", "-V", "-s", "1048576", "-n", "3", "-w", "1"]
    with VirtualGpu(tmp_path, VirtualConfig()) as gpu, contextlib.ExitStack() as cleanup:
        environment = os.environ | debian_tool("ucx").environment() | gpu.environment | settings
        server = cleanup.enter_context(psutil.Popen(["ucx_perftest", "-p", port], env=environment))
        cleanup.callback(lambda: server.poll() is None and server.kill())
        while server.poll() is None and not any(
            connection.status == "LISTEN" for connection in server.net_connections()
        ):
            time.sleep(0.05)
        client = ["ucx_perftest", "127.0.0.1", "-p", port, *test]
        said = subprocess.check_output(client, env=environment, text=True, timeout=120)
        assert (server.wait(120), gpu.faults()) == (0, [])
    assert re.search(r"^Final: +3 ", said, re.MULTILINE)
    assert "rocm_ipc" in said
