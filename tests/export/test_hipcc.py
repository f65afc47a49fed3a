"""Exports as their readers build them: with the real hipcc, by the commands that we print."""

import re
import subprocess
from functools import cache

import pytest

from hip_regress import NULL, MiB, _runtimes, under_test
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._export import export_source
from hip_regress._package import KERNELS

CATALOGUE = Catalogue()
# hipcc takes 3 s a file. These have kernels, a needed driver, a warning and a bug of each group.
BUILT = ["IPC-004", "VMM-020", "IPC-007", "POOL-010", "VMM-004", "EVENT-003"]
CORRECT, BUG, NO_VERDICT = 0, 1, 77


@pytest.fixture(scope="module")
def shell(toolchain):
    def run(line):
        environment = {**toolchain.environment, "FREE_SECONDS": "0.5", "HANG_SECONDS": "5"}
        return subprocess.run(
            line,
            shell=True,
            cwd=toolchain.folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


@pytest.fixture(scope="module")
def built(toolchain):
    """Builds a case as its header says, and gives the header's command to run it."""

    @cache
    def build(id):
        source = export_source(CATALOGUE.get(id))
        command = re.search(r"(?m)^//   (hipcc .*?) &&", source)[1]
        start = re.search(r"(?m) (\./.*)", source)[1]
        (toolchain.folder / re.search(r"\S+\.cpp", command)[0]).write_text(source)
        toolchain.succeed("sh", "-c", command)
        return start

    return build


@pytest.mark.parametrize(
    ("id", "model"), [*((id, "mi210") for id in BUILT), ("IPC-004", "mi300x"), ("VMM-020", "mi300x")]
)
def test_program_gives_its_cases_verdict(hip_regress, shell, built, id, model):
    entry = CATALOGUE.get(id)
    stack = ["--runtime", "7.2.4", "--model", model, "--driver", entry.driver or "amdgpu-dkms"]
    # Legacy IPC has no crash at exit that comes and goes, but the mainline driver lacks it.
    stack += ["--ipc-mode", "dmabuf" if entry.driver == "mainline" else "legacy"]
    variants = hip_regress("run", id, "--device", "virtual", *stack).results[id]["variants"]
    case = next(variant for variant in variants if not variant["control"])
    stack += ["--vram", str(entry.vram >> 20)] if entry.vram else []
    done = shell(f"hip-regress exec {' '.join(stack)} -- env {built(id)}")
    if "blocked by IPC-017" in done.stdout + case["note"] or "NO VERDICT (crash): exit" in done.stdout:
        pytest.skip("an exporter's crash at exit, which comes and goes, is in the way")
    last_line = f"FAIL ({case['symptom']['kind']})" if case["symptom"] else "PASS"
    status = {"correct": CORRECT, "failed": BUG}[case["observed"]]
    assert (done.returncode, last_line in done.stdout) == (status, True), done.stdout + done.stderr


def test_rocrs_calls_build_by_the_headers_command(toolchain, shell, exported):
    def case(producer, consumer):
        buffer, copy = producer.hipMalloc(4 * MiB), consumer.hipMalloc(4 * MiB)
        producer.write(buffer, 4 * MiB, 7)
        handle = producer.hsa_amd_ipc_memory_create(buffer, 4 * MiB)
        mapping = consumer.hsa_amd_ipc_memory_attach(handle, 4 * MiB)
        agent, signal = consumer.hsa_amd_pointer_info(copy)[3], consumer.hsa_signal_create()
        consumer.hsa_amd_memory_async_copy(copy, agent, mapping, agent, 4 * MiB, signal)
        consumer.hsa_signal_wait_scacquire(signal)
        consumer.expect_bytes(copy, 4 * MiB, 7)
        with under_test():
            producer.hsa_amd_ipc_memory_create(NULL, 4 * MiB)

    source = exported(case)
    (toolchain.folder / "acme_001.cpp").write_text(source)
    toolchain.succeed("sh", "-c", re.search(r"(hipcc .*) &&", source)[1])
    done = shell("hip-regress exec --runtime 7.2.4 --ipc-mode legacy -- ./acme_001")
    assert re.search(r"FAIL \(error\): hsa_amd_ipc_memory_create.* gives 4097", done.stdout), done


def test_every_kernel_of_ours_builds(toolchain, exported):
    names = sorted(path.stem for path in KERNELS.glob("*.cu"))

    def case(worker):
        for name in names:
            worker.load_kernel(name)

    assert toolchain.build("kernels", exported(case)).exists()


def test_build_for_another_gpu_is_no_verdict(shell, built):
    built("IPC-004")
    shell("hipcc -O0 --offload-arch=gfx906 ipc_004.cpp -o for_gfx906")
    done = shell("hip-regress exec --runtime 7.2.4 --model mi300x -- ./for_gfx906")
    assert (done.returncode, "hipFuncGetAttributes" in done.stdout) == (NO_VERDICT, True)


@pytest.mark.parametrize(
    ("id", "options", "words"),
    [
        ("IPC-004", "--driver mainline --ipc-mode legacy", "NO VERDICT (error): hipIpcGetMemHandle"),
        ("IPC-007", "--driver amdgpu-dkms", "needs the mainline driver"),
    ],
)
def test_wrong_driver_is_no_verdict(shell, built, id, options, words):
    done = shell(f"hip-regress exec --runtime 7.2.4 {options} -- env {built(id)}")
    assert (done.returncode, words in done.stdout) == (NO_VERDICT, True), done.stdout


@pytest.mark.parametrize("command", ["{}", "env A=1 {}", "sh -c 'true; {}'"])
def test_program_for_another_hip_gets_the_cure(shell, built, command):
    done = shell(f"hip-regress exec --runtime 6.1.0 -- {command.format(built('VMM-004'))}")
    assert done.returncode == 3
    assert re.search(r"built for HIP 7 .* ROCm 6.1.0 does not have; give --runtime 7.2.4", done.stderr)


def test_program_whose_rpath_leads_to_another_release_is_refused(toolchain, shell):
    other = _runtimes.resolve("6.0.2").library
    (toolchain.folder / "bound.cpp").write_text("int main() {}")
    flags = f"-Wl,--no-as-needed,--allow-shlib-undefined,--disable-new-dtags,-rpath,{other.parent}"
    toolchain.succeed("g++", "bound.cpp", flags, other, "-o", "bound")
    done = shell("hip-regress exec --runtime 6.1.0 -- ./bound")
    assert (done.returncode, f"would load {other} in place of" in done.stderr) == (3, True), done.stderr


@pytest.mark.parametrize("release", ["7.2.4", "6.1.0"])
def test_an_export_builds_and_runs_under_exec(shell, release):
    build = "hipcc -std=c++17 -pthread ipc_001.cpp -o ipc_001"
    line = f"hip-regress exec --runtime {release} -- sh -c '{build} && ./ipc_001'"
    done = shell(f"hip-regress export IPC-001 -o ipc_001.cpp && {line}")
    assert (done.returncode, done.stdout) == (BUG, "FAIL (leak): 1024 MiB of VRAM is still held\n"), (
        done.stderr
    )


@pytest.mark.parametrize("is_pinned", [pytest.param(True, marks=pytest.mark.exhaustive), False])
def test_the_machines_hipcc_by_its_full_path_builds_for_the_virtual_gpu(shell, built, is_pinned):
    built("IPC-004")
    runtime = "6.3.3" if is_pinned else _runtimes.resolve("6.3.3").root
    line = '"$0" -O1 ipc_004.cpp -o under_exec && ./under_exec'
    done = shell(
        f"hip-regress exec --runtime {runtime} --model mi300x -- sh -c '{line}' \"$(command -v hipcc)\""
    )
    assert done.stdout == "PASS: the behaviour is correct\n", done.stderr
